// Turns the daemon's result of a write into feedback for the user.

const DELIVERIES = {
  pager: "It was listening.",
  terminal: "It gets a hint in its terminal.",
  wake: "It is being woken.",
  "next-read": "It will see this when it next reads its Page.",
  revive: "It is being revived.",
};

// The daemon's advice names terminal commands. These replace them with the page's controls.
const ADVICE = [
  [/Send with --revive, or use `.*`\./, "To start it again, tick “Revive it” and write to it."],
  [/--revive cannot resume an interactive session; use/, "Only a terminal can resume it, with"],
  [/`moot session resume [^`]*` tries now\./, "“Wake” on its Output tab tries now."],
  [/`moot session stop` makes room\./, "“Stop the run” on the Output tab of one makes room."],
  [/`moot \w+ budget [^`]*` raises it\./, "You can raise it in the overview."],
  [/: `moot \w+ budget [^`]*` sets it\./, ". You can set it in the overview."],
  [/ To go on: moot queue resume .*/, " “Resume” lets it go on."],
  [/Send it a message, or use `moot interrupt`\./, "Write to it, or interrupt it."],
  [/; `moot msg requests` lists your open ones/, ""],
  [/ (See )?`moot (status|msg scheduled|msg jail list|queue show NAME)`[^.]*\./, ""],
];

const RESULT_TEXTS = {
  "msg.send": ({ delivery }) =>
    delivery.warning ? "Stored." : `Sent. ${DELIVERIES[delivery.path] ?? ""}`,
  "session.interrupt": ({ delivery }) => (delivery.warning ? "Stored." : "Sent as an interrupt."),
  "msg.schedule": ({ to }) => `Scheduled for ${to}.`,
  "queue.add": () => "Added.",
  "session.budget": describeBudget,
  "queue.budget": describeBudget,
  "msg.respond": () => "Answered.",
  "msg.pub": () => "Published.",
  "room.post": ({ woken }) => `Posted. It wakes ${woken.join(", ") || "nobody"}.`,
  "room.context.append": ({ revision }) => `Added as revision ${revision}.`,
};

function describeBudget({ budget }) {
  if (!budget) return "It has no budget now.";
  const spent = budget.is_spent ? "That is spent too, so nothing starts." : "";
  return `The budget is ${budget.limit}, with ${budget.spent} used. ${spent}`;
}

export const describeResult = (method, result) => RESULT_TEXTS[method]?.(result) ?? "Done.";

/** Return all the warnings in a write's result as one text, which may be empty. */
export function warningIn({ warning, delivery, budget, unreached }) {
  const missed = unreached?.length && `These reached nobody: ${unreached.join(", ")}.`;
  const warnings = [warning, delivery?.warning, budget?.warning, missed];
  return adaptAdvice(warnings.filter(Boolean).join(" "));
}

export function adaptAdvice(warning) {
  return ADVICE.reduce((text, [pattern, advice]) => text.replace(pattern, advice), warning);
}
