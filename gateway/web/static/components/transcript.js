// Turns a run's output into steps that a person can read. The daemon has parsed the agents' events.

// Colours, cursor movements and window titles.
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\x1b[(]?[0-~]/g;

// The kinds of step that are joined with their neighbours, each with its separator.
const SEPARATORS = { plain: "\n", streamed: "" };

/** Return the steps of some lines, each with its `text`, and its `steps` if it is an event. */
export function stepsOf(lines) {
  const joined = [];
  for (const next of lines.flatMap(({ text, steps }) => steps ?? { kind: "plain", text })) {
    const [last, separator] = [joined.at(-1), SEPARATORS[next.kind]];
    if (last?.kind === next.kind && separator !== undefined) last.text += separator + next.text;
    else joined.push({ ...next });
  }
  return joined.map(({ kind, text }) => ({ kind, text: withoutCodes(text) }));
}

/** Remove terminal codes. A line that was overwritten, like a progress bar, keeps its last state. */
function withoutCodes(text) {
  const lastState = (line) => line.split("\r").findLast(Boolean) ?? "";
  return text.replace(TERMINAL_CODES, "").split("\n").map(lastState).join("\n");
}
