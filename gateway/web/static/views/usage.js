// What runs have reported using: over time as a chart, and by session and queue.

import { fill, h } from "../core/dom.js";
import { fleet, follow, sessionNamed, touchesSessions } from "../core/fleet.js";
import { call, sleep } from "../core/gateway.js";
import { currentRoute, href, outputHref } from "../core/routes.js";
import { counted, dateFormat, dollars, formatUsage, tokens } from "../components/format.js";
import { empty, loading, nameLink, page, section, tabs, tag } from "../components/widgets.js";

const [HOUR, DAY] = [3600, 86_400];
const PAUSE_MS = 2000; // each query scans every run of the period

const RANGES = {
  day: { label: "24 hours", step: HOUR, steps: 24 },
  week: { label: "7 days", step: DAY, steps: 7 },
  month: { label: "30 days", step: DAY, steps: 30 },
};
const MEASURES = {
  cost: { label: "Cost", key: "cost_usd", missing: "runs_without_cost", formatValue: dollars },
  tokens: { label: "Tokens", key: "tokens", missing: "runs_without_tokens", formatValue: tokens },
};

const dateOf = dateFormat({ month: "short", day: "numeric" });
const hourOf = dateFormat({ weekday: "short", hour: "numeric" });

export function usage(signal) {
  const { params } = currentRoute();
  const among = (choices, id) => (Object.hasOwn(choices, id) ? id : undefined);
  const range = among(RANGES, params.range) ?? "day";
  const [about, content] = [h("span"), h("div.summary-panel", loading())];
  let history, pointedAt;

  async function refresh() {
    const { step, steps } = RANGES[range];
    const start = startOfThis(step) - (steps - 1) * step;
    history = await call("usage.history", { start, step, project: fleet.project });
    draw();
    await sleep(PAUSE_MS);
  }

  function pointAt(start) {
    pointedAt = start;
    draw();
  }

  function draw() {
    const { periods, total } = history;
    const by = among(MEASURES, params.by) ?? (total.cost_usd == null ? "tokens" : "cost");
    const measure = MEASURES[by];
    const choice = (choices, name, chosen) =>
      Object.entries(choices).map(([id, { label }]) => {
        const to = href("usage", "", { range, by: params.by, [name]: id });
        return { label, to, isCurrent: id === chosen };
      });
    const missing = total[measure.missing];
    const gap = `${missing.toLocaleString()} of ${counted(total.runs, "run")} reported no ${by}.`;
    fill(about, formatUsage(total));
    fill(
      content,
      h("div.choices", tabs(choice(RANGES, "range", range)), tabs(choice(MEASURES, "by", by))),
      total[measure.key] == null
        ? empty("usage", `No ${by} reported`, "A headless run counts once it has ended.")
        : chart(periods, RANGES[range], measure, pointedAt, pointAt),
      missing > 0 && h("p.hint", gap),
      spenders(total.biggest, measure),
    );
  }

  follow(signal, refresh, touchesSessions);
  return page({ title: "Usage", about }, content);
}

/** Return the Unix time at which the user's current hour or day began. */
function startOfThis(step) {
  const now = new Date();
  return (step === DAY ? now.setHours(0, 0, 0, 0) : now.setMinutes(0, 0, 0)) / 1000;
}

function chart(periods, { step }, { key, formatValue }, pointedAt, pointAt) {
  const highest = Math.max(...periods.map((period) => period[key] ?? 0));
  // The middle of a step is on the right day even across a change of daylight saving time.
  const middleOf = ({ start }) => Date.parse(start) + step * 500;
  const nameOf = (period) => (step === DAY ? dateOf : hourOf)(middleOf(period));
  const words = (period) => `${nameOf(period)}: ${period.runs ? formatUsage(period) : "no runs"}`;
  const chosen =
    periods.find(({ start }) => start === pointedAt) ?? periods.findLast(({ runs }) => runs);

  function bar(period) {
    const point = () => pointAt(period.start);
    const labels = { "aria-label": words(period), "aria-pressed": `${period === chosen}` };
    const column = period[key] > 0 && h("span", { "--share": period[key] / highest });
    return h("button", { type: "button", onclick: point, onmouseenter: point, ...labels }, column);
  }

  const marks = [0, Math.floor(periods.length / 2), -1].map((index) => periods.at(index));
  return h(
    "figure.card.chart",
    { "aria-label": "Usage over time" },
    h("div.axis", formatValue(highest)),
    h("div.bars", periods.map(bar)),
    h("div.axis", ...marks.map((period) => h("span", nameOf(period)))),
    h("p.chart-caption", { role: "status" }, words(chosen)),
  );
}

function spenders(biggest, { key, formatValue }) {
  const known = biggest.filter((one) => one[key] != null).sort((a, b) => b[key] - a[key]);
  const rows = known.map((one) =>
    h(
      "li",
      h("span.spender", spenderName(one), " ", one.is_queue && tag("Queue")),
      h("span.muted", counted(one.runs, "run")),
      h("strong", formatValue(one[key])),
      h("span.share", { "--share": one[key] / (known[0][key] || 1) }),
    ),
  );
  return rows.length > 0 && section("Who used most", h("ol.card.spenders", rows));
}

function spenderName({ name, is_queue }) {
  if (is_queue) return nameLink(name, href("queues", name));
  const session = sessionNamed(name);
  return session ? nameLink(name, outputHref(session.id)) : [nameLink(name), " ", tag("Deleted")];
}
