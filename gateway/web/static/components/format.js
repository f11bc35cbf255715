// Formats counts, costs and times. A value that an agent has not reported is never shown as 0.

import { h } from "../core/dom.js";

const UNIT_SECONDS = { d: 86_400, h: 3600, m: 60 };
const TICK_MS = 20_000;

const numberFormat = (options) => new Intl.NumberFormat("en", options).format;
const inDollars = numberFormat({ style: "currency", currency: "USD" });
const inShort = numberFormat({ notation: "compact", maximumSignificantDigits: 3 });

export function counted(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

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

export const dateFormat = (options) => new Intl.DateTimeFormat(undefined, options).format;
const timeOfDay = dateFormat({ timeStyle: "short" });
const inFull = dateFormat({ dateStyle: "medium", timeStyle: "medium" });
const inBrief = dateFormat({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const calendarDay = dateFormat({ dateStyle: "full" });

function ageOf(stamp) {
  const seconds = (Date.now() - new Date(stamp)) / 1000;
  const [unit, size] = Object.entries(UNIT_SECONDS).find(([, size]) => seconds >= size) ?? [];
  return unit ? `${Math.floor(seconds / size)}${unit}` : "now";
}

const time = (selector, stamp, text) =>
  h(selector, { datetime: stamp, title: inFull(new Date(stamp)) }, text);

export const age = (stamp) => time("time.age", stamp, ageOf(stamp));
export const clock = (stamp) => time("time", stamp, timeOfDay(new Date(stamp)));
export const dateAndTime = (stamp) => time("time", stamp, inBrief(new Date(stamp)));
export const dayOf = (stamp) => calendarDay(new Date(stamp));

// Keep the ages on the page current.
setInterval(() => {
  for (const shown of document.querySelectorAll(".age")) shown.textContent = ageOf(shown.dateTime);
}, TICK_MS);
