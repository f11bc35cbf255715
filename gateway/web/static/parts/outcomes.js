// What to tell the person about a write, from what the daemon said of it.

const DELIVERIES = {
  pager: "It was listening.",
  terminal: "It gets a hint in its terminal.",
  wake: "It is being woken.",
  "next-read": "It will see this when it next reads its Page.",
  revive: "It is being revived.",
};

// The daemon's advice is for a terminal.
const ADVICE = [
  [/Send with --revive, or use `.*`\./, "To start it again, tick “Revive it” and write to it."],
  [/--revive cannot resume an interactive session; use/, "Only a terminal can resume it, with"],
  [/`moot session resume [^`]*` tries now\./, "“Wake” on its Output tab tries now."],
  [/`moot session stop` makes room\./, "“Stop the run” on the Output tab of one makes room."],
  [/`moot \w+ budget [^`]*` raises it\./, "You can raise it in the overview."],
  [/ To go on: moot queue resume .*/, " “Resume” lets it go on."],
  [/Send it a message, or use `moot interrupt`\./, "Write to it, or interrupt it."],
  [/; `moot msg requests` lists your open ones/, ""],
  [/ (See )?`moot (status|msg scheduled|msg jail list|queue show NAME)`[^.]*\./, ""],
];

const NOTES = {
  "msg.send": ({ delivery }) =>
    delivery.warning ? "Stored." : `Sent. ${DELIVERIES[delivery.path] ?? ""}`,
  "session.interrupt": ({ delivery }) => (delivery.warning ? "Stored." : "Sent as an interrupt."),
  "msg.schedule": ({ to }) => `Scheduled for ${to}.`,
  "queue.add": () => "Added.",
  "session.budget": budgetNote,
  "queue.budget": budgetNote,
  "msg.respond": () => "Answered.",
  "msg.pub": () => "Published.",
  "room.post": ({ woken }) => `Posted. It wakes ${woken.join(", ") || "nobody"}.`,
  "room.context.append": ({ revision }) => `Added as revision ${revision}.`,
};

function budgetNote({ budget }) {
  if (!budget) return "It has no budget now.";
  const spent = budget.is_spent ? "That is spent too, so nothing starts." : "";
  return `The budget is ${budget.limit}, with ${budget.spent} used. ${spent}`;
}

export const noteOn = (method, result) => NOTES[method]?.(result) ?? "Done.";

export function warningIn({ warning, delivery, budget, unreached }) {
  const missed = unreached?.length && `These reached nobody: ${unreached.join(", ")}.`;
  return inPageTerms(
    [warning, delivery?.warning, budget?.warning, missed].filter(Boolean).join(" "),
  );
}

export function inPageTerms(warning) {
  return ADVICE.reduce((text, [pattern, advice]) => text.replace(pattern, advice), warning);
}
