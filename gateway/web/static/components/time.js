// Formats times and ages, and keeps the ages on the page current.

import { h } from "../core/dom.js";

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
];
const TICK_MS = 20_000;

const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
const timeOfDay = format({ timeStyle: "short" });
const inFull = format({ dateStyle: "medium", timeStyle: "medium" });
const dayAndTime = format({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const calendarDay = format({ dateStyle: "full" });

function ageOf(stamp) {
  const seconds = (Date.now() - new Date(stamp)) / 1000;
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
  return unit ? `${Math.floor(seconds / size)}${unit}` : "now";
}

const time = (selector, stamp, text) =>
  h(selector, { datetime: stamp, title: inFull(new Date(stamp)) }, text);

export const age = (stamp) => time("time.age", stamp, ageOf(stamp));
export const clock = (stamp) => time("time", stamp, timeOfDay(new Date(stamp)));
export const dateAndTime = (stamp) => time("time", stamp, dayAndTime(new Date(stamp)));
export const dayOf = (stamp) => calendarDay(new Date(stamp));

setInterval(() => {
  for (const shown of document.querySelectorAll(".age")) shown.textContent = ageOf(shown.dateTime);
}, TICK_MS);
