import { fill, h, keyedList } from "../core/dom.js";
import { fleet, follow, touchesRooms } from "../core/fleet.js";
import { write } from "../core/gateway.js";
import { streamHistory } from "../core/history.js";
import { currentRoute, href } from "../core/routes.js";
import { composer } from "../parts/composer.js";
import { icon } from "../parts/icons.js";
import { streamCard } from "../parts/message.js";
import { age } from "../parts/time.js";
import { timeline } from "../parts/timeline.js";
import { counted, empty, header, page, row } from "../parts/widgets.js";
import { roomContext } from "./context.js";

export function roomList(signal) {
  const [list, blank] = [h("ul", { "aria-label": "Rooms" }), h("div")];
  const show = keyedList(list, (item) => h("li", roomRow(item)));
  function draw() {
    const current = currentRoute().name;
    show(fleet.rooms.map((room) => ({ ...room, id: room.name, isCurrent: room.name === current })));
    const advice = ["Make one with ", h("code", "moot room create NAME")];
    fill(blank, !fleet.rooms.length && empty("rooms", "No rooms", advice));
  }
  follow(signal, draw, touchesRooms);
  addEventListener("hashchange", draw, { signal });
  return [header({ title: "Rooms" }), h("div.scroller", list, blank)];
}

function roomRow({ name, topic, members, latest_at, isCurrent }) {
  return row({
    to: href("rooms", name),
    isCurrent,
    mark: icon("rooms"),
    title: name,
    about: [counted(members.length, "member"), topic && ` · ${topic}`],
    aside: latest_at && age(latest_at),
  });
}

export function room(signal, name) {
  const find = () => fleet.rooms.find((known) => known.name === name);
  if (!name) return empty("rooms", "Choose a room", "Each has a stream and a shared context.");
  if (!find()) return page({ title: name, section: "rooms" }, empty("rooms", "No such room"));
  const about = h("span");
  const posts = timeline(signal, streamHistory(`room:${name}`), {
    matters: ({ streams }) => streams.includes(`room:${name}`),
    card: streamCard,
    ifEmpty: empty("rooms", "Nothing has been posted", "Mention a member with @name."),
  });

  function describe() {
    const { topic, members } = find();
    fill(about, topic && `${topic} · `, members.join(", ") || "No members");
  }

  async function send(body, key) {
    const { woken, unreached, warning } = await write("room.post", { room: name, body, key });
    posts.toEnd();
    return {
      note: `Posted. It wakes ${woken.join(", ") || "nobody"}.`,
      warning: unreached.length ? `These reached nobody: ${unreached.join(", ")}.` : warning,
    };
  }

  follow(signal, describe, touchesRooms);
  const field = composer({ id: `room:${name}`, label: `Post to ${name}`, verb: "Post", send });
  const { tabs, panels } = tabbed({
    Stream: () => [posts.element, field],
    Context: () => roomContext(signal, name),
  });
  return [header({ title: name, about, section: "rooms", actions: tabs }), panels];
}

/** A panel is built when it is first chosen. */
function tabbed(builders) {
  const choices = Object.entries(builders).map(([label, build]) => {
    const choice = { build, panel: h("div.panel") };
    choice.button = h("button", { type: "button", onclick: () => choose(choice) }, label);
    return choice;
  });
  function choose(chosen) {
    if (!chosen.panel.firstChild) fill(chosen.panel, chosen.build());
    for (const choice of choices) {
      choice.panel.hidden = choice !== chosen;
      choice.button.ariaPressed = choice === chosen;
    }
  }
  choose(choices[0]);
  const tabs = h(
    "div.tabs",
    choices.map(({ button }) => button),
  );
  return { tabs, panels: choices.map(({ panel }) => panel) };
}
