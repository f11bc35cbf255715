// A session's runs: what they print, what they have used, and the controls that start and end them.

import { fill, h } from "../core/dom.js";
import { fleet, follow } from "../core/fleet.js";
import { SILENCE_SECONDS, call, nullIf, sleep } from "../core/gateway.js";
import { isInUse } from "../core/outbox.js";
import { currentRoute, outputHref } from "../core/routes.js";
import { onItemStateChange, outcomeLine } from "../components/actions.js";
import * as controls from "../components/controls.js";
import { counted, formatBudget, formatUsage } from "../components/format.js";
import { icon } from "../components/icons.js";
import { noSuchSession, problemOf, sessionTabs, stateWithDot } from "../components/session.js";
import { detailList, header, loading } from "../components/widgets.js";

const TAIL_BYTES = 256 << 10;
const PAUSE_MS = 250;
const NEAR_PIXELS = 40;
// Colours, cursor movements and window titles.
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\x1b[(]?[0-~]/g;
// The kinds of step that are joined with their neighbours, each with its separator.
const SEPARATORS = { plain: "\n", streamed: "" };

export function sessionOutput(signal, id) {
  if (!fleet.sessions.has(id)) return noSuchSession();
  const { name, mode } = fleet.sessions.get(id);
  const [about, top, foot] = [h("span"), h("div.run"), h("div")];

  function draw() {
    const session = fleet.sessions.get(id);
    fill(about, session ? stateWithDot(session) : "Deleted");
    fill(top, session && statusPanel(session));
    if (!session) return fill(foot);
    const closed = !isRunning(session) && "It has no run to interrupt.";
    const isOffered = mode !== "external" && (!closed || isInUse(`interrupt:${id}`));
    fill(foot, isOffered && controls.interruptField(`interrupt:${id}`, session, closed));
  }

  follow(signal, draw, ({ sessions }) => sessions.includes(id));
  onItemStateChange(signal, draw);
  const heading = header({ title: name, about, section: "sessions", actions: sessionTabs(id) });
  return [heading, top, outputPane(signal, id, mode), foot];
}

/** Return whether the session has a live run. An interactive agent stays up between turns. */
function isRunning({ state, mode }) {
  return mode === "interactive" ? state !== "ended" : ["working", "needs-input"].includes(state);
}

function statusPanel(session) {
  const { id, mode, host, usage, total_usage, budget, runs } = session;
  const problem = problemOf(session);
  const { field, button } = controls.budgetControls(id, { session: id }, budget);
  const runButton = isRunning(session) ? controls.stopButton : controls.resumeButton;
  const runControl = mode !== "external" && runButton(id, session);
  return [
    detailList({
      Trouble: problem && h("span.danger", problem),
      Runs: [session.agent || mode, host && ` on ${host}`, `, ${counted(runs, "run")}`],
      Folder: session.cwd,
      Used: usage && formatUsage(usage),
      "With children": total_usage && formatUsage(total_usage),
      Budget: budget && formatBudget(budget),
    }),
    field,
    // The key makes a new button for each run, so a click meant for one cannot stop the next.
    h("div.controls", { key: runs }, runControl, button, outcomeLine(id)),
  ];
}

function outputPane(signal, id, mode) {
  const content = h("div.output", { role: "log", "aria-label": "Output" });
  const pane = h("div.scroller.console", { tabindex: 0 }, content);
  const onclick = () => (pane.scrollTop = pane.scrollHeight);
  const label = [icon("down"), "New output"];
  const jump = h("button.jump", { type: "button", hidden: true, onclick }, label);
  const hint = (text) => fill(content, h("p.hint", text));
  if (fleet.isReadOnly) hint("Output can hold keys, so a read-only page does not show it.");
  else if (mode === "external")
    hint("moot does not run this session, so it has none of its output.");
  else followOutput(signal, id, { pane, content, jump });
  return h("div.timeline", pane, jump);
}

async function followOutput(signal, id, { pane, content, jump }) {
  const isAtEnd = () => pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR_PIXELS;
  let [lines, isCut] = [[], false];

  // While the reader has scrolled up, the page stays as it is.
  function draw() {
    jump.hidden = isAtEnd();
    if (!jump.hidden) return;
    fill(content, transcript(id, lines, isCut));
    pane.scrollTop = pane.scrollHeight;
  }

  pane.addEventListener("scroll", () => !jump.hidden && draw());
  fill(content, loading());
  for await (const output of outputOf(signal, id)) {
    isCut ||= output.offset > TAIL_BYTES;
    lines = withOutput(lines, output);
    draw();
  }
}

/** Append output to the lines, whose last it continues, and keep only the tail. */
function withOutput(lines, { text, events = [] }) {
  const texts = `${lines.at(-1)?.text ?? ""}${text}`.split("\n");
  const added = texts.map((line) => ({ text: line }));
  for (const { line, steps } of events) added[line].steps = steps;
  const all = [...lines.slice(0, -1), ...added];
  let room = TAIL_BYTES + 1;
  const cut = all.findLastIndex((line) => (room -= line.text.length + 1) < 0);
  if (cut < 0) return all;
  return [{ text: all[cut].text.slice(-room) }, ...all.slice(cut + 1)];
}

async function* outputOf(signal, session) {
  let params = { tail: TAIL_BYTES };
  while (!signal.aborted) {
    const request = call("session.logs", { session, events: true, ...params });
    const output = await request.catch(nullIf("unknown-target"));
    if (!output) return;
    if (output.text || params.tail) yield output;
    params = { offset: output.offset, wait: true, timeout: SILENCE_SECONDS / 2 };
    await sleep(PAUSE_MS);
  }
}

function transcript(id, all, isCut) {
  if (all.length === 1 && !all[0].text) return h("p.hint", "No output yet.");
  const isRaw = Boolean(currentRoute().params.raw);
  const lines = all.slice(0, all.findLastIndex(({ text }) => text.trim()) + 1 || 1);
  // Output that was cut starts in the middle of a line. Drop that line unless it is the only one.
  if (isCut && lines.length > 1) lines.shift();
  const steps = isRaw
    ? [{ kind: "plain", text: lines.map(({ text }) => text).join("\n") }]
    : stepsOf(lines);
  const other = outputHref(id, { raw: !isRaw && "yes" });
  return [
    isCut && h("p.hint", "This is the end of it. In a terminal, moot session logs has more."),
    !steps.length && h("p.hint", "It has said and done nothing yet."),
    steps.map(({ kind, text }) => h(`div.step.${kind}`, text)),
    h("a.hint", { href: other }, isRaw ? "Show it as steps" : "Show the raw output"),
  ];
}

/** Return the steps of some lines. The daemon has parsed the `steps` of each agent's event. */
function stepsOf(lines) {
  const joined = [];
  for (const next of lines.flatMap(({ text, steps }) => steps ?? { kind: "plain", text })) {
    const [last, separator] = [joined.at(-1), SEPARATORS[next.kind]];
    if (last?.kind === next.kind && separator !== undefined) last.text += separator + next.text;
    else joined.push({ ...next });
  }
  return joined.map(({ kind, text }) => ({ kind, text: withoutCodes(text) }));
}

/** Remove terminal codes. A line that was overwritten, like a progress bar, keeps its last text. */
function withoutCodes(text) {
  const lastState = (line) => line.split("\r").findLast(Boolean) ?? "";
  return text.replace(TERMINAL_CODES, "").split("\n").map(lastState).join("\n");
}
