// The list of rooms, and each room's posts and members.

import { fill, h } from "../core/dom.js";
import { follow, roomNamed, sessionNamed, touchesRooms, touchesSessions } from "../core/fleet.js";
import { streamHistory } from "../core/history.js";
import { currentRoute, href } from "../core/routes.js";
import { composer } from "../components/composer.js";
import { age, counted } from "../components/format.js";
import { icon } from "../components/icons.js";
import { fleetListPane, row } from "../components/lists.js";
import { streamCard } from "../components/message.js";
import { dot, stateLabel, toneOf } from "../components/session.js";
import { threadBar } from "../components/threads.js";
import { timeline } from "../components/timeline.js";
import { empty, header, page, tabs } from "../components/widgets.js";
import { roomContext } from "./context.js";

const TABS = { "": "Stream", context: "Context", members: "Members" };

export function roomList(signal) {
  const command = "moot room create NAME";
  const options = { title: "Rooms", rowOf: roomRow, isRelevant: touchesRooms, command };
  return fleetListPane(signal, "rooms", options);
}

function roomRow({ name, topic, members, latest_at, isCurrent }) {
  return row({
    to: href("rooms", name),
    isCurrent,
    mark: icon("rooms"),
    title: name,
    about: roomDetails(members, topic),
    aside: latest_at && age(latest_at),
  });
}

const roomDetails = (members, topic) => [counted(members.length, "member"), topic && ` · ${topic}`];

export function room(signal, name) {
  if (!name) return empty("rooms", "Choose a room", "Each has a stream and a shared context.");
  if (!roomNamed(name))
    return page({ title: name, section: "rooms" }, empty("rooms", "No such room"));
  const about = h("span");

  function describe() {
    const { topic, members } = roomNamed(name) ?? {};
    fill(about, members ? roomDetails(members, topic) : "This room has been deleted.");
  }

  follow(signal, describe, touchesRooms);
  const { tab = "", thread } = currentRoute().params;
  const to = (id) => href("rooms", name, { tab: id, thread });
  const choice = ([id, label]) => ({ label, to: to(id), isCurrent: id === tab });
  const actions = tabs(Object.entries(TABS).map(choice));
  const view = tab === "context" ? roomContext : tab === "members" ? members : stream;
  return [header({ title: name, about, section: "rooms", actions }), view(signal, name)];
}

function stream(signal, room) {
  const { thread } = currentRoute().params;
  const name = `room:${room}`;
  const posts = timeline(signal, streamHistory(name, thread), {
    name,
    isRelevant: ({ streams }) => streams.includes(name),
    card: streamCard,
    ifEmpty: empty("rooms", "Nothing has been posted", "Mention a member with @name."),
  });
  const field = composer({
    id: thread ? `${name} ${thread}` : name,
    label: thread ? "Reply in this thread" : `Post to ${room}`,
    verb: "Post",
    call: (body) => ["room.post", { room, body, thread_id: thread }],
    onSend: posts.toEnd,
  });
  return [threadBar(), posts.element, field];
}

function members(signal, room) {
  const list = h("div.page");
  function draw() {
    const sessions = (roomNamed(room)?.members ?? []).map(sessionNamed).filter(Boolean);
    const advice = ["An agent joins with ", h("code", "moot room join NAME")];
    const rows = h("ul.card", { "aria-label": "Members" }, sessions.map(member));
    fill(list, sessions.length ? rows : empty("rooms", "No members", advice));
  }
  follow(signal, draw, (changes) => changes.rooms.length > 0 || touchesSessions(changes));
  return h("div.scroller", list);
}

function member(session) {
  const { id, name } = session;
  const [to, mark] = [href("sessions", id), dot(toneOf(session))];
  return h("li", { key: id }, row({ to, mark, title: name, about: stateLabel(session) }));
}
