// Queues with their progress, and each task with what became of its attempts.

import { fill, h } from "../core/dom.js";
import { follow, sessionNamed, touchesQueues } from "../core/fleet.js";
import { call, nullIf } from "../core/gateway.js";
import { currentRoute, href, outputHref } from "../core/routes.js";
import { callButton, onItemStateChange, outcomeLine } from "../components/actions.js";
import { body } from "../components/body.js";
import { cardList, excerpt, itemCard } from "../components/cards.js";
import { composer } from "../components/composer.js";
import { budgetControls, resumeQueueButton, retryButton } from "../components/controls.js";
import { adaptAdvice } from "../components/feedback.js";
import { age, counted, dateAndTime, formatBudget, formatUsage } from "../components/format.js";
import { icon } from "../components/icons.js";
import { fleetListPane, row } from "../components/lists.js";
import { detailList, empty, loading, nameLink, page, tabs, tag } from "../components/widgets.js";

const TASKS_AT_ONCE = 30;
const PROGRESS_ORDER = ["done", "failed", "cancelled", "checking", "held", "waiting"];
const STATES = {
  waiting: ["Waiting", ""],
  held: ["Held", "accent"],
  checking: ["Checking", "accent"],
  done: ["Done", "good"],
  failed: ["Failed", "danger"],
  cancelled: ["Cancelled", ""],
};

export function queueList(signal) {
  const command = "moot queue create NAME --agent claude";
  const options = { title: "Queues", rowOf: queueRow, isRelevant: touchesQueues, command };
  return fleetListPane(signal, "queues", options);
}

export function queueRow(queue) {
  const { name, paused, over_budget, isCurrent } = queue;
  return row({
    to: href("queues", name),
    isCurrent,
    mark: icon("queues"),
    title: name,
    about: [taskCounts(queue), progress(queue)],
    aside: over_budget ? tag("Over budget", "danger") : paused && tag("Paused", "warning"),
  });
}

export function queue(signal, name) {
  if (!name) return empty("queues", "Choose a queue", "Each has its tasks and their attempts.");
  const { state, after = "" } = currentRoute().params;
  const wanted = { name, state: Object.hasOwn(STATES, state) ? state : undefined, cursor: after };
  const [about, top, foot] = [h("span"), h("div.stack", loading()), h("div")];
  const tasks = cardList(signal, `queue ${name}`, taskCard);
  let view;

  async function refresh() {
    const params = { ...wanted, limit: TASKS_AT_ONCE };
    view = await call("queue.show", params).catch(nullIf("unknown-queue"));
    tasks.show(view ? view.tasks.map((task) => taskItem(task, view.queue)) : []);
    draw();
  }

  function draw() {
    if (view === undefined) return;
    fill(about, view && taskCounts(view.queue));
    if (view) fill(top, statusPanel(view), stateTabs(view.queue, wanted));
    else fill(top, empty("queues", "There is no such queue", "It may have been deleted."));
    fill(foot, view && pageLinks(view, wanted));
  }

  follow(signal, refresh, ({ queues = [] }) => queues.includes(name));
  onItemStateChange(signal, draw);
  const add = (body) => ["queue.add", { name, body }];
  return [
    page({ title: name, about, section: "queues" }, h("div.stack", top, tasks.element, foot)),
    composer({ id: `queue:${name}`, label: `Add a task to ${name}`, verb: "Add", call: add }),
  ];
}

function statusPanel({ queue, members, warning }) {
  const { name, paused, workers, attempts, usage, budget, suspensions, retry_at } = queue;
  const id = `queue ${name}`;
  const { field, button } = budgetControls(id, { queue: name }, budget);
  const control =
    paused || retry_at
      ? resumeQueueButton(id, name)
      : callButton(id, "Pause", ["queue.pause", { name }], { done: "Paused. Held tasks go on." });
  return h(
    "div.card.item.status-panel",
    progress(queue),
    warning && h("p.warning", adaptAdvice(warning)),
    detailList({
      Workers: workers > 0 && `${workers} at a time`,
      Hosts: queue.hosts?.join(", "),
      Members: members.join(", "),
      Limit: `${counted(attempts, "attempt")} for each task`,
      Suspended: suspensions?.map((each) => each.cause).join(" "),
      "Next try": retry_at && dateAndTime(retry_at),
      Used: usage && formatUsage(usage),
      Budget: budget && formatBudget(budget),
    }),
    field,
    h("footer.controls", control, button, outcomeLine(id)),
  );
}

function stateTabs(queue, wanted) {
  const tab = (state, label, count) => ({
    label: `${label} ${count.toLocaleString()}`,
    to: href("queues", queue.name, { state }),
    isCurrent: state === wanted.state,
  });
  const present = Object.keys(STATES).filter((state) => queue[state] || state === wanted.state);
  const ofStates = present.map((state) => tab(state, STATES[state][0], queue[state]));
  return tabs([tab(undefined, "All", totalOf(queue)), ...ofStates]);
}

function pageLinks({ tasks, cursor }, { name, state, cursor: after }) {
  const link = (label, after) =>
    h("a.button", { href: href("queues", name, { state, after }) }, label);
  return h(
    "div.controls",
    !tasks.length && h("p.hint", "No tasks here."),
    after && link("First tasks"),
    cursor && link("Later tasks", cursor),
  );
}

function taskItem(task, { name: queue, attempts: mostAttempts }) {
  const holderId = sessionNamed(task.holder)?.id;
  return { ...task, id: task.request_id, holderId, queue, mostAttempts };
}

function taskCard(task) {
  const { id, state, answer, holder, holderId, tries = [], cause, isGone } = task;
  const load = () => call("queue.show", { name: task.queue, body_of: id, limit: 1 });
  const attempts = tries.map((what) => h("li", adaptAdvice(what)));
  const heading = [
    !isGone && tag(...STATES[state]),
    task.blocked && tag("After others"),
    task.delayed && tag("Not due yet"),
    holder && nameLink(holder, holderId && outputHref(holderId)),
    h("span.muted", formatAttempts(task)),
    age(task.settled_at ?? task.started_at ?? task.created_at),
  ];
  const content = [
    excerpt(id, task.excerpt, load),
    attempts.length > 0 && h("ol.attempts", { "aria-label": "Attempts that failed" }, attempts),
    cause && !cause.includes(tries.at(-1)) && state !== "done" && h("p.hint", adaptAdvice(cause)),
    answer != null && h("blockquote", body(answer, { id })),
  ];
  return itemCard(task, { heading, content, buttons: taskButton(task) });
}

function formatAttempts({ state, attempts, mostAttempts }) {
  if (state === "waiting" && attempts) return `${attempts} of ${mostAttempts} attempts used`;
  return attempts > 0 && `attempt ${attempts} of ${mostAttempts}`;
}

function taskButton({ id, state }) {
  if (state === "failed") return retryButton(id, id);
  const cancel = ["request.cancel", { request_id: id }];
  const how = { done: "Cancelled.", variant: "quiet" };
  return ["waiting", "held", "checking"].includes(state) && callButton(id, "Cancel", cancel, how);
}

function taskCounts(queue) {
  const states = PROGRESS_ORDER.filter((state) => queue[state]);
  const counts = states.map((state) => `${queue[state].toLocaleString()} ${state}`);
  return counts.join(", ") || "No tasks";
}

const totalOf = (queue) => PROGRESS_ORDER.reduce((sum, key) => sum + (queue[key] ?? 0), 0);

function progress(queue) {
  const values = {
    role: "progressbar",
    "aria-label": `Tasks of ${queue.name}`,
    "aria-valuenow": queue.done + queue.failed + queue.cancelled,
    "aria-valuemax": totalOf(queue),
    "aria-valuetext": taskCounts(queue),
  };
  const part = (state) => queue[state] > 0 && h(`span.${state}`, { "--count": queue[state] });
  return h("span.progress", values, PROGRESS_ORDER.map(part));
}
