// Turns a run's output into steps that a person can read. The agent CLIs print lines of JSON.

// Colours, cursor movements and window titles.
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\x1b[(]?[0-~]/g;

const step = (kind) => (text) => (text ? [{ kind, text: String(text) }] : []);
const [said, used, got, failed] = ["said", "used", "got", "failed"].map(step);
const use = (tool, input) => used(`${tool} ${input?.command ?? JSON.stringify(input)}`);
const nothing = () => [];

// By the `type` of an event. A line of any other type is shown as it is.
const READERS = {
  // Claude Code
  system: nothing,
  assistant: ({ message }) => message.content.flatMap(claudesBlock),
  user: ({ message }) => message.content.flatMap(claudesBlock),
  result: ({ is_error, result, error }) => failed(is_error ? result : error?.message),
  // Codex
  "thread.started": nothing,
  "turn.started": nothing,
  "turn.completed": nothing,
  "turn.failed": ({ error }) => failed(error.message),
  "item.started": ({ item }) => used(item.command),
  "item.completed": ({ item }) => codexsItem(item),
  error: ({ message }) => failed(message),
  // Gemini CLI
  init: nothing,
  message: ({ role, content }) => (role === "user" ? [] : [{ kind: "streamed", text: content }]),
  tool_use: ({ tool_name, parameters }) => use(tool_name, parameters),
  tool_result: ({ output, error }) => (error ? failed(error.message) : got(output)),
};

function claudesBlock({ type, text, name, input, content, is_error }) {
  if (type === "tool_use") return use(name, input);
  if (type !== "tool_result") return said(text);
  const result = Array.isArray(content) ? content.map(({ text }) => text).join("\n") : content;
  return (is_error ? failed : got)(result);
}

function codexsItem(item) {
  if (item.type === "command_execution") return got(item.aggregated_output);
  if (item.type === "error") return failed(item.message);
  return item.text ? said(item.text) : use(item.type, item);
}

/** Steps of the `kind` said, streamed, used, got, failed or plain. Pieces of one text are joined. */
export function stepsOf(lines) {
  const steps = [];
  for (const next of lines.flatMap(stepsOfLine)) {
    const last = steps.at(-1);
    const joint = { plain: "\n", streamed: "" }[next.kind];
    if (last?.kind === next.kind && joint !== undefined) last.text += joint + next.text;
    else steps.push(next);
  }
  return steps.map(({ kind, text }) => ({ kind, text: withoutCodes(text) }));
}

function stepsOfLine(line) {
  try {
    const event = line.startsWith("{") && JSON.parse(line);
    if (Object.hasOwn(READERS, event.type)) return READERS[event.type](event);
  } catch {
    // Any program may print a line that only looks like an event.
  }
  return [{ kind: "plain", text: line }];
}

/** A line that was drawn over, as a progress bar is, shows only its last state. */
function withoutCodes(text) {
  const lastState = (line) => line.split("\r").findLast(Boolean) ?? "";
  return `${text}`.replace(TERMINAL_CODES, "").split("\n").map(lastState).join("\n");
}
