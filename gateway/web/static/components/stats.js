// Formats costs, tokens and progress. A value that an agent has not reported is never shown as 0.

import { h } from "../core/dom.js";
import { counted } from "./widgets.js";

const TASK_STATES = ["done", "failed", "cancelled", "checking", "held", "waiting"];

const format = (options) => new Intl.NumberFormat("en", options).format;
const inDollars = format({ style: "currency", currency: "USD" });
const inShort = format({ notation: "compact", maximumSignificantDigits: 3 });

export const dollars = (cost) => (cost > 0 && cost < 0.005 ? "<$0.01" : inDollars(cost));
export const tokens = (count) => `${inShort(count)} tokens`;

export function formatUsage({ runs, cost_usd, tokens: count }) {
  const known = [cost_usd != null && dollars(cost_usd), count != null && tokens(count)];
  return `${known.filter(Boolean).join(" and ") || "Nothing reported"} in ${counted(runs, "run")}`;
}

export function formatBudget({ spent, limit, is_spent, warning }) {
  const words = h(`span.${is_spent ? "danger" : ""}`, `${spent} of ${limit} spent`);
  return [words, warning && [". ", h("span.warning", warning)]];
}

/** Return a list of `{label: value}`, without the rows that have no value. */
export function detailList(values) {
  const rows = Object.entries(values).filter(([, value]) => value);
  const cells = rows.map(([label, value]) => [h("dt", label), h("dd", value)]);
  return rows.length > 0 && h("dl.details", cells);
}

export function taskCounts(queue) {
  const states = TASK_STATES.filter((state) => queue[state]);
  return (
    states.map((state) => `${queue[state].toLocaleString()} ${state}`).join(", ") || "No tasks"
  );
}

export const totalOf = (queue) => TASK_STATES.reduce((sum, state) => sum + (queue[state] ?? 0), 0);

export function progress(queue) {
  const values = {
    role: "progressbar",
    "aria-label": `Tasks of ${queue.name}`,
    "aria-valuenow": queue.done + queue.failed + queue.cancelled,
    "aria-valuemax": totalOf(queue),
    "aria-valuetext": taskCounts(queue),
  };
  const part = (state) => queue[state] > 0 && h(`span.${state}`, { "--count": queue[state] });
  return h("span.progress", values, TASK_STATES.map(part));
}
