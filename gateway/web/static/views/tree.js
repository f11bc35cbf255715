// The live tree of sessions.

import { fill, h, keyedList } from "../core/dom.js";
import { fleet, follow, touchesSessions } from "../core/fleet.js";
import { currentRoute, href } from "../core/routes.js";
import { icon } from "../parts/icons.js";
import { dot, stateLabel, toneOf, troubleOf } from "../parts/states.js";
import { age } from "../parts/time.js";
import { badge, contains, empty, filterField, header, row } from "../parts/widgets.js";

const DEEPEST_INDENT = 6;

const folded = new Set();

export function sessionTree(signal) {
  const filter = filterField("Filter by name or state", draw);
  const summary = h("span");
  const list = h("ul.tree", { "aria-label": "Sessions" });
  const blank = h("div");
  const show = keyedList(list, (item) => branch(item, draw));

  function draw() {
    const rows = visibleRows(filter);
    show(rows);
    const live = [...fleet.sessions.values()].filter(({ state }) => state !== "ended").length;
    fill(summary, `${live} live, ${fleet.sessions.size - live} ended`);
    fill(blank, !rows.length && (fleet.sessions.size ? noMatch() : noSessions()));
  }

  follow(signal, draw, touchesSessions);
  addEventListener("hashchange", draw, { signal });
  const overview = h("a.button", { href: href("overview") }, "Overview");
  const heading = header({ title: "Sessions", about: summary, actions: overview });
  return [heading, filter, h("div.scroller", list, blank)];
}

const noMatch = () => empty("search", "No session matches");
const noSessions = () =>
  empty("sessions", "No sessions yet", "Start an agent with ", h("code", "moot run -- claude"));

/** Depth first, the ended last. A filter keeps the ancestors of what it finds, and unfolds them. */
function visibleRows(filter) {
  const sessions = [...fleet.sessions.values()];
  sessions.sort((a, b) => (a.state === "ended") - (b.state === "ended"));
  const parentOf = ({ parent_id }) => (fleet.sessions.has(parent_id) ? parent_id : "");
  const children = Map.groupBy(sessions, parentOf);
  const current = currentRoute().name;
  const under = (parent, depth) =>
    (children.get(parent) ?? []).flatMap((session) => {
      const below = under(session.id, depth + 1);
      const words = `${session.name} ${session.title} ${stateLabel(session)}`;
      if (!below.length && !contains(words, filter)) return [];
      const isOpen = Boolean(filter.value) || !folded.has(session.id);
      const isCurrent = session.id === current;
      const item = { ...session, depth, isOpen, isCurrent, hasChildren: below.length > 0 };
      return [item, ...(isOpen ? below : [])];
    });
  return under("", 0);
}

function branch(session, redraw) {
  const { id, name, depth, isOpen } = session;
  function onclick() {
    if (!folded.delete(id)) folded.add(id);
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
      about: doing(session),
      aside: [age(session.changed_at), badge(session.unread, "unread")],
    }),
  );
}

function doing(session) {
  const awaited = [...new Set(session.waiting_on)].join(", ");
  const trouble = troubleOf(session);
  return [
    h(`span.state.${toneOf(session)}`, stateLabel(session)),
    awaited ? [" · ", h("span.waits", `waits on ${awaited}`)] : trouble && ` · ${trouble}`,
  ];
}
