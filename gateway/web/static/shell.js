// The frame around the views: the sections, and which of them fills the page.

import { fill, h } from "./core/dom.js";
import { fleet, follow } from "./core/fleet.js";
import { hasLink, signOut } from "./core/login.js";
import { currentRoute, href } from "./core/routes.js";
import { shortcuts } from "./keys.js";
import { icon } from "./parts/icons.js";
import { badge } from "./parts/widgets.js";
import { operatorInbox, sessionMessages } from "./views/conversation.js";
import { jail } from "./views/jail.js";
import { overview } from "./views/overview.js";
import { requests } from "./views/requests.js";
import { room, roomList } from "./views/rooms.js";
import { search } from "./views/search.js";
import { topic, topicList } from "./views/topics.js";
import { sessionTree } from "./views/tree.js";

// A view is a function of `(signal, name)`. It keeps itself current until the signal aborts.
const SECTIONS = {
  sessions: {
    label: "Sessions",
    list: sessionTree,
    view: (signal, id) => (id ? sessionMessages(signal, id) : overview(signal)),
    badge: () => badge(needingInput(), "in need of input"),
  },
  inbox: { label: "Inbox", view: operatorInbox, badge: () => badge(fleet.unread, "unread") },
  requests: {
    label: "Requests",
    view: requests,
    badge: () => badge(fleet.requests.length, "open"),
  },
  rooms: { label: "Rooms", list: roomList, view: room },
  topics: { label: "Topics", list: topicList, view: topic },
  jail: { label: "Jail", view: jail, badge: () => badge(fleet.jailed.length, "held") },
  search: { label: "Search", view: search },
};

function needingInput() {
  return [...fleet.sessions.values()].filter(({ state }) => state === "needs-input").length;
}

export function shell(signal) {
  const [links, list, main] = [h("div.sections"), h("aside.list"), h("main")];
  const [showList, showMain] = [pane(list, signal), pane(main, signal)];
  let current;

  function drawLinks() {
    fill(
      links,
      Object.entries(SECTIONS).map(([id, section]) => link(id, section, id === current)),
    );
    const waiting = fleet.unread + needingInput();
    document.title = `${waiting ? `(${waiting}) ` : ""}${SECTIONS[current].label} · moot`;
  }

  function navigate() {
    if (hasLink()) return;
    const route = currentRoute();
    const id = Object.hasOwn(SECTIONS, route.section) ? route.section : "sessions";
    const section = SECTIONS[id];
    if (id !== current) showList(section.list);
    current = id;
    list.hidden = !section.list;
    // A phone has room for one pane: the list, until something in it is chosen.
    list.classList.toggle("chosen", Boolean(route.name) || route.section === "overview");
    showMain(section.view, route.name);
    drawLinks();
  }

  navigate();
  addEventListener("hashchange", navigate, { signal });
  follow(signal, drawLinks);
  const help = shortcuts(signal, Object.keys(SECTIONS));
  const rail = h(
    "nav.rail",
    { "aria-label": "Sections" },
    h("img.logo", { src: "icon.svg", alt: "moot" }),
    links,
    tool("keyboard", "Keyboard shortcuts", () => help.showModal()),
    tool("leave", "Sign out", signOut),
  );
  return [rail, list, main, help];
}

function pane(element, signedIn) {
  let shown = new AbortController();
  signedIn.addEventListener("abort", () => shown.abort());
  return (view, name) => {
    shown.abort();
    shown = new AbortController();
    element.replaceChildren();
    fill(element, view?.(shown.signal, name));
  };
}

function link(id, section, isCurrent) {
  const attributes = { href: href(id), "aria-current": isCurrent && "page" };
  return h("a", attributes, icon(id), h("span", section.label), section.badge?.());
}

function tool(symbol, label, onclick) {
  return h(
    "button.tool",
    { type: "button", title: label, "aria-label": label, onclick },
    icon(symbol),
  );
}
