// The list of rooms, and each room's posts and members.

import { fill, h, keyedList } from "../core/dom.js";
import {
  fleet,
  follow,
  inProject,
  sessionNamed,
  touchesRooms,
  touchesSessions,
} from "../core/fleet.js";
import { streamHistory } from "../core/history.js";
import { currentRoute, href } from "../core/routes.js";
import { composer } from "../components/composer.js";
import { icon } from "../components/icons.js";
import { streamCard } from "../components/message.js";
import { scroller } from "../components/scroller.js";
import { dot, stateLabel, toneOf } from "../components/session-state.js";
import { threadBar } from "../components/threads.js";
import { age } from "../components/time.js";
import { timeline } from "../components/timeline.js";
import { counted, empty, header, page, row, tabs } from "../components/widgets.js";
import { roomContext } from "./context.js";

export function roomList(signal) {
  const [list, blank] = [h("ul", { "aria-label": "Rooms" }), h("div")];
  const show = keyedList(list, (item) => h("li", roomRow(item)));
  function draw() {
    const current = currentRoute().name;
    const rooms = fleet.rooms.filter(({ name }) => inProject(name));
    show(rooms.map((room) => ({ ...room, id: room.name, isCurrent: room.name === current })));
    const advice = ["Make one with ", h("code", "moot room create NAME")];
    fill(blank, !rooms.length && empty("rooms", "No rooms", advice));
  }
  follow(signal, draw, touchesRooms);
  addEventListener("hashchange", draw, { signal });
  return [header({ title: "Rooms" }), scroller("rooms", list, blank)];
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

const roomNamed = (name) => fleet.rooms.find((room) => room.name === name);

export function room(signal, name) {
  if (!name) return empty("rooms", "Choose a room", "Each has a stream and a shared context.");
  if (!roomNamed(name))
    return page({ title: name, section: "rooms" }, empty("rooms", "No such room"));
  const about = h("span");

  function describe() {
    const { topic, members } = roomNamed(name) ?? {};
    const details = members && [counted(members.length, "member"), topic && ` · ${topic}`];
    fill(about, details ?? "This room has been deleted.");
  }

  follow(signal, describe, touchesRooms);
  const { tab = "", thread } = currentRoute().params;
  const choice = (id, label) => ({
    label,
    to: href("rooms", name, { tab: id, thread }),
    isCurrent: id === tab,
  });
  const actions = tabs([
    choice("", "Stream"),
    choice("context", "Context"),
    choice("members", "Members"),
  ]);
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
