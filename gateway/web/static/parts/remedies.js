// The controls that the overview and a thing's own page have in common.

import { isInUse } from "../core/outbox.js";
import { composer } from "./composer.js";
import { deed, opener, stateOf } from "./deeds.js";

/** There is none for an external session, which moot cannot start, nor while a budget is spent. */
export function resumeButton(id, session, name) {
  if (session.mode === "external" || session.over_budget || session.budget?.is_spent) return null;
  const [label, done] =
    session.state === "ended" ? ["Revive", "Revived."] : ["Wake", "It gets a run."];
  const call = ["session.resume", { session: session.id }];
  return deed(id, name ? `${label} ${name}` : label, call, { done, look: "primary" });
}

export function stopButton(id, session) {
  const done = "Told to stop. New mail wakes it again.";
  return deed(id, "Stop the run", ["session.stop", { session: session.id }], { done });
}

export function resumeQueueButton(id, name) {
  return deed(id, "Resume", ["queue.resume", { name }], { done: "Resumed.", look: "primary" });
}

export function retryButton(id, request_id) {
  const how = { done: "Put back in its queue.", look: "primary" };
  return deed(id, "Retry", ["queue.retry", { request_id }], how);
}

export function cancelButton(id, request_id) {
  const call = ["request.cancel", { request_id, for_asker: true }];
  return deed(id, "Cancel the request", call, { done: "The request is cancelled." });
}

export function interruptField(id, session, closed) {
  const call = (body) => ["session.interrupt", { session: session.id, body }];
  return composer({ id, label: `Interrupt ${session.name}`, verb: "Interrupt", call, closed });
}

export function budgetField(id, { session, queue }, closed) {
  const call = (text) =>
    queue
      ? ["queue.budget", { name: queue, amount: amountOf(text) }]
      : ["session.budget", { session, amount: amountOf(text) }];
  return composer({ id, label: "New total, such as 10usd", verb: "Set", call, closed });
}

/** The `field` if the budget is spent or the person has asked for it, and else the `button`. */
export function budgetControls(id, whose, budget) {
  const draft = `budget:${id}`;
  const isShown = budget?.is_spent || stateOf(id).isOpen || isInUse(draft);
  return isShown ? { field: budgetField(draft, whose) } : { button: opener(id, "Set a budget…") };
}

/** A phone's keyboard starts with a capital, and the page itself writes dollars with their sign. */
function amountOf(text) {
  return text
    .trim()
    .toLowerCase()
    .replace(/^\$(.*)/, "$1usd");
}
