// The frame around the views: the sections, the project, and which view fills the page.

import { fill, h } from "./core/dom.js";
import { chooseProject, fleet, follow } from "./core/fleet.js";
import { hasLink, signOut } from "./core/login.js";
import { currentRoute, href } from "./core/routes.js";
import { icon } from "./components/icons.js";
import { badge, empty, tag } from "./components/widgets.js";
import { operatorInbox, sessionMessages } from "./views/conversation.js";
import { hosts } from "./views/hosts.js";
import { jail } from "./views/jail.js";
import { sessionOutput } from "./views/output.js";
import { overview } from "./views/overview.js";
import { queue, queueList } from "./views/queues.js";
import { questions, requests } from "./views/requests.js";
import { room, roomList } from "./views/rooms.js";
import { scheduled } from "./views/scheduled.js";
import { search } from "./views/search.js";
import { topic, topicList } from "./views/topics.js";
import { sessionTree } from "./views/tree.js";
import { usage } from "./views/usage.js";
import { shortcuts } from "./shortcuts.js";

const ALWAYS_ON_PHONES = 4;

// A view is a function of `(signal, name)`. It keeps itself current until the signal aborts.
const SECTIONS = {
  overview: { label: "Overview", list: sessionTree, view: overview },
  sessions: { label: "Sessions", list: sessionTree, view: session },
  inbox: { label: "Inbox", view: operatorInbox },
  requests: { label: "Requests", view: requests },
  queues: { label: "Queues", list: queueList, view: queue },
  rooms: { label: "Rooms", list: roomList, view: room },
  topics: { label: "Topics", list: topicList, view: topic },
  search: { label: "Search", view: search },
  jail: { label: "Jail", view: jail },
  scheduled: { label: "Scheduled", view: scheduled },
  usage: { label: "Usage", view: usage },
  hosts: { label: "Hosts", view: hosts },
};
const BADGES = {
  overview: () => badge(fleet.needCount, "to deal with"),
  inbox: () => badge(fleet.unread, "unread"),
  requests: () => badge(questions().length, "for you"),
  jail: () => badge(fleet.jailed.length, "held"),
};

function session(signal, id) {
  if (!id) return empty("sessions", "Choose a session", "Each has its messages and its output.");
  return (currentRoute().params.tab === "output" ? sessionOutput : sessionMessages)(signal, id);
}

export function shell(signal) {
  const [links, topbar] = [h("div.sections"), h("div.topbar")];
  const [list, main] = [h("aside.list"), h("main")];
  const [showList, showMain] = [pane(list, signal), pane(main, signal)];
  let current, drawnFor;

  function drawFrame() {
    if (drawnFor !== viewContext()) return navigate();
    const all = Object.entries(SECTIONS).map(([id, section]) => link(id, section, id === current));
    const isOpen = links.classList.contains("open");
    const more = phoneTool("more", "More", () => showAllLinks(!isOpen), `${isOpen}`);
    const leave = phoneTool("leave", "Sign out", signOut);
    fill(links, all.toSpliced(ALWAYS_ON_PHONES, 0, more), leave);
    fill(topbar, projectSwitcher(navigate), fleet.isReadOnly && tag("Read-only", "warning"));
    const waiting = fleet.needCount || fleet.unread;
    document.title = `${waiting ? `(${waiting}) ` : ""}${SECTIONS[current].label} · moot`;
  }

  function showAllLinks(isOpen) {
    links.classList.toggle("open", isOpen);
    drawFrame();
  }

  function navigate() {
    if (hasLink()) return;
    const route = currentRoute();
    const id = Object.hasOwn(SECTIONS, route.section) ? route.section : "overview";
    const section = SECTIONS[id];
    const keepsList = drawnFor === viewContext() && section.list === SECTIONS[current].list;
    if (!keepsList) showList(section.list);
    [current, drawnFor] = [id, viewContext()];
    list.hidden = !section.list;
    // A phone has room for one pane, which shows the list until an entry is chosen.
    list.classList.toggle("chosen", Boolean(route.name) || id === "overview");
    showMain(section.view, route.name);
    showAllLinks(false);
  }

  addEventListener("hashchange", navigate, { signal });
  follow(signal, drawFrame);
  links.addEventListener("click", ({ target }) => target.closest("a") && showAllLinks(false));
  const help = shortcuts(signal, Object.keys(SECTIONS));
  const rail = h(
    "nav.rail",
    { "aria-label": "Sections" },
    h("img.logo", { src: "icon.svg", alt: "moot" }),
    links,
    tool("keyboard", "Keyboard shortcuts", () => help.showModal()),
    tool("leave", "Sign out", signOut),
  );
  return [rail, h("div.workspace", topbar, h("div.panes", list, main)), help];
}

/** Return the values that every view assumes. All views are rebuilt when these change. */
const viewContext = () => `${fleet.isReadOnly} ${fleet.project}`;

/** Return a function that shows a view in `element`, and aborts the previous view. */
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

function projectSwitcher(redraw) {
  function onchange({ currentTarget }) {
    chooseProject(currentTarget.value);
    redraw();
  }
  const option = (value) =>
    h("option", { key: value, value, selected: value === fleet.project }, value || "All projects");
  const options = ["", ...fleet.projects].map(option);
  const choice = h("select", { "aria-label": "Project", onchange }, options);
  return fleet.projects.length > 0 && h("label", "Project", choice);
}

function link(id, section, isCurrent) {
  const attributes = { href: href(id), "aria-current": isCurrent && "page" };
  return h("a", attributes, icon(id), h("span", section.label), BADGES[id]?.());
}

function tool(symbol, label, onclick) {
  const attributes = { type: "button", title: label, "aria-label": label, onclick };
  return h("button.tool", attributes, icon(symbol));
}

function phoneTool(symbol, label, onclick, isExpanded) {
  const attributes = { type: "button", "aria-expanded": isExpanded, onclick };
  return h("button.on-phones", attributes, icon(symbol), h("span", label));
}
