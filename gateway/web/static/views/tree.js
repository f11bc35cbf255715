// The live tree of sessions.

import { fill, h, keyedList } from "../core/dom.js";
import { follow, sessionsInProject, touchesSessions } from "../core/fleet.js";
import { currentRoute, href } from "../core/routes.js";
import { loadStored, store } from "../core/storage.js";
import { age } from "../components/format.js";
import { icon } from "../components/icons.js";
import { contains, filterField, listPane, row } from "../components/lists.js";
import { dot, problemOf, stateLabel, stateText, toneOf } from "../components/session.js";
import { badge, empty, showMoreButton } from "../components/widgets.js";

const DEEPEST_INDENT = 6;
const ROWS_AT_ONCE = 250;

const folded = new Set(loadStored("folded"));
let rowLimit = ROWS_AT_ONCE;

export function sessionTree(signal) {
  const filter = filterField("Filter by name or state", draw);
  const summary = h("span");
  const list = h("ul.tree", { "aria-label": "Sessions" });
  const foot = h("div.more");
  const show = keyedList(list, (item) => sessionRow(item, draw));

  function draw() {
    const sessions = sessionsInProject();
    const rows = visibleRows(sessions, filter);
    const drawn = rows.filter(({ isCurrent }, index) => index < rowLimit || isCurrent);
    show(drawn);
    const live = sessions.filter(({ state }) => state !== "ended").length;
    const ended = sessions.length - live;
    fill(summary, `${live.toLocaleString()} live, ${ended.toLocaleString()} ended`);
    const none = !rows.length && (sessions.length ? noMatch() : noSessions());
    fill(foot, none, showMoreButton(rows.length - drawn.length, showMore));
  }

  function showMore() {
    rowLimit += ROWS_AT_ONCE;
    draw();
  }

  follow(signal, draw, touchesSessions);
  return listPane(signal, draw, { title: "Sessions", about: summary, filter }, list, foot);
}

const noMatch = () => empty("search", "No session matches");
const noSessions = () =>
  empty("sessions", "No sessions yet", "Start an agent with ", h("code", "moot run -- claude"));

/** Return the rows depth first, ended sessions last. A filter unfolds the ancestors of matches. */
function visibleRows(sessions, filter) {
  const ids = new Set(sessions.map(({ id }) => id));
  sessions.sort((a, b) => (a.state === "ended") - (b.state === "ended"));
  const parentOf = ({ parent_id }) => (ids.has(parent_id) ? parent_id : "");
  const children = Map.groupBy(sessions, parentOf);
  const current = currentRoute().name;
  const under = (parent, depth) =>
    (children.get(parent) ?? []).flatMap((session) => {
      const below = under(session.id, depth + 1);
      const words = `${session.name} ${session.title} ${stateLabel(session)}`;
      if (!below.length && !contains(words, filter)) return [];
      const isOpen = Boolean(filter.value) || !folded.has(session.id);
      const isCurrent = session.id === current;
      const hidden = isOpen ? {} : problemsAmong(below);
      const hasChildren = below.length > 0;
      const item = { ...session, ...hidden, depth, isOpen, isCurrent, hasChildren };
      return [item, ...(isOpen ? below : [])];
    });
  return under("", 0);
}

/** Count the problems in the rows that a folded parent hides, including their own folded rows. */
function problemsAmong(rows) {
  const sum = (count) => rows.reduce((total, row) => total + count(row), 0);
  return {
    askingBelow: sum((row) => (row.state === "needs-input") + (row.askingBelow ?? 0)),
    failingBelow: sum((row) => Boolean(problemOf(row)) + (row.failingBelow ?? 0)),
  };
}

function sessionRow(session, redraw) {
  const { id, name, depth, isOpen } = session;
  function onclick() {
    if (!folded.delete(id)) folded.add(id);
    store("folded", [...folded]);
    redraw();
  }
  const labels = { "aria-expanded": `${isOpen}`, "aria-label": `Children of ${name}` };
  return h(
    `li.${session.state}`,
    { "aria-level": depth + 1, "--depth": Math.min(depth, DEEPEST_INDENT) },
    session.hasChildren && h("button.fold", { type: "button", onclick, ...labels }, icon("fold")),
    row({
      to: href("sessions", id),
      isCurrent: session.isCurrent,
      mark: dot(toneOf(session)),
      title: name,
      about: [activity(session), descendantAlerts(session)],
      aside: [age(session.changed_at), badge(session.unread, "unread")],
    }),
  );
}

function descendantAlerts({ askingBelow, failingBelow }) {
  const line = (tone, words) => h(`span.descendant-alert.state.${tone}`, dot(tone), words);
  const verb = askingBelow === 1 ? "needs" : "need";
  return [
    askingBelow > 0 && line("needs-input", `${askingBelow} below ${verb} input`),
    failingBelow > 0 && line("failing", `${failingBelow} below in trouble`),
  ];
}

function activity(session) {
  const awaited = [...new Set(session.waiting_on)].join(", ");
  const detail = awaited ? h("span.waits", `waits on ${awaited}`) : problemOf(session);
  return [stateText(session), detail && [" · ", detail]];
}
