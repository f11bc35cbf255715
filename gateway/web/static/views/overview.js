// The overview: the needs of every project, then a summary of the chosen project.

import { fill, h } from "../core/dom.js";
import { fleet, follow, inProject, requestsInProject, sessionsInProject } from "../core/fleet.js";
import { connection } from "../core/gateway.js";
import { href } from "../core/routes.js";
import { cardList } from "../components/cards.js";
import { counted } from "../components/format.js";
import { icon } from "../components/icons.js";
import { row } from "../components/lists.js";
import { isQuestion, needCard, needItem } from "../components/need.js";
import { STATES, dot } from "../components/session.js";
import { waitGraph } from "../components/wait-graph.js";
import { action, page, section } from "../components/widgets.js";
import { queueRow } from "./queues.js";

/** Return the overview. `wanted` is the id of the need that an alert links to, which goes first. */
export function overview(signal, wanted) {
  const [about, notice, rest] = [h("span"), h("div"), h("div.stack")];
  const summaryPanel = h("div.summary-panel");
  const list = cardList(signal, "needs", needCard);
  let showsDismissed = false;

  function draw() {
    const dismissed = fleet.dismissed.filter(({ id }) => showsDismissed || id === wanted);
    const needs = [...fleet.needs, ...dismissed];
    const items = needs.map((need) => ({ ...needItem(need), isWanted: need.id === wanted }));
    list.show(items.sort((a, b) => b.isWanted - a.isWanted));
    fill(about, summary());
    fill(notice, wanted && !list.has(wanted) && h("p.card.empty-note", missingNeedText()));
    fill(rest, !fleet.needs.length && h("p.card.empty-note", emptyText()), footnotes());
    fill(summaryPanel, fleetSummary());
  }

  function footnotes() {
    const beyond = fleet.needCount - fleet.needs.length;
    const unread = { title: counted(fleet.unread, "unread message"), about: "In your inbox" };
    const toggle = `${showsDismissed ? "Hide" : "Show"} ${fleet.dismissed.length} dismissed`;
    return [
      beyond > 0 && h("p.hint", `${beyond.toLocaleString()} more follow once these have gone.`),
      fleet.unread > 0 && h("div.card", row({ to: href("inbox"), mark: icon("inbox"), ...unread })),
      fleet.dismissed.length > 0 && h("div", action("button.link", toggleDismissed, toggle)),
    ];
  }

  function toggleDismissed() {
    showsDismissed = !showsDismissed;
    draw();
  }

  follow(signal, draw);
  connection.addEventListener("change", draw, { signal });
  const needs = h("section.needs", { "aria-label": "Needs you" }, notice, list.element, rest);
  return page({ title: "Overview", about }, needs, summaryPanel);
}

function summary() {
  const questions = fleet.needs.filter(isQuestion).length;
  const others = fleet.needCount - questions;
  const counts = [
    questions && `${counted(questions, "question")} for you`,
    others && `${counted(others, questions ? "other thing" : "thing")} to deal with`,
  ];
  const where = fleet.project ? ", in all projects" : "";
  return fleet.needCount ? counts.filter(Boolean).join(", ") + where : "The whole fleet, live";
}

function missingNeedText() {
  if (fleet.needCount > fleet.needs.length)
    return "That entry has gone, or is too far down to list.";
  return "That entry no longer needs you. It was dealt with, or its cause has gone.";
}

/** Return the text for an empty list, which warns if it is stale or if requests are stuck. */
function emptyText() {
  if (connection.state !== "live") return "The page cannot tell what needs you now.";
  if (fleet.dismissed.length) return "Nothing new. What you dismissed still stands.";
  if (fleet.requests.some(({ notices }) => notices.length)) {
    const requests = h("a.accent", { href: href("requests") }, "some requests are held up");
    return ["There is nothing to decide, but ", requests, "."];
  }
  return "Nothing needs you.";
}

function fleetSummary() {
  const sessions = sessionsInProject();
  const tiles = Object.entries(STATES).map(([state, label]) => {
    const count = sessions.filter((session) => session.state === state).length;
    return h("div.tile", h("strong", count.toLocaleString()), h("span", dot(state), label));
  });
  const isBusy = ({ held, checking, waiting }) => held || checking || waiting;
  const busy = fleet.queues.filter((queue) => isBusy(queue) && inProject(queue.name));
  const queues = busy.map((queue) => h("li", queueRow(queue)));
  const requests = requestsInProject();
  return [
    section(fleet.project ? `Sessions in ${fleet.project}` : "Sessions", h("div.tiles", tiles)),
    queues.length > 0 && section("Queues at work", h("ul.card", queues)),
    requests.length > 0 && section("Who waits on whom", waitGraph(requests)),
  ];
}
