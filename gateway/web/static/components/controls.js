// Controls for sessions, queues and requests, shared by the overview and their own pages.

import { isInUse } from "../core/outbox.js";
import { composer } from "./composer.js";
import { callButton, openFieldButton, itemState } from "./actions.js";

/** Return a Wake or Revive button, or null if the session is external or its budget is spent. */
export function resumeButton(id, session, name) {
  if (session.mode === "external" || session.over_budget || session.budget?.is_spent) return null;
  const [label, done] =
    session.state === "ended" ? ["Revive", "Revived."] : ["Wake", "It gets a run."];
  const call = ["session.resume", { session: session.id }];
  return callButton(id, name ? `${label} ${name}` : label, call, { done, variant: "primary" });
}

export function stopButton(id, session) {
  const done = "Told to stop. New mail wakes it again.";
  return callButton(id, "Stop the run", ["session.stop", { session: session.id }], { done });
}

export function resumeQueueButton(id, name) {
  return callButton(id, "Resume", ["queue.resume", { name }], {
    done: "Resumed.",
    variant: "primary",
  });
}

export function retryButton(id, request_id) {
  const how = { done: "Put back in its queue.", variant: "primary" };
  return callButton(id, "Retry", ["queue.retry", { request_id }], how);
}

export function cancelButton(id, request_id) {
  const call = ["request.cancel", { request_id, for_asker: true }];
  return callButton(id, "Cancel the request", call, { done: "The request is cancelled." });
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

/** Return a `field` if the budget is spent or the user has asked for one, and else a `button`. */
export function budgetControls(id, owner, budget) {
  const draft = `budget:${id}`;
  const isShown = budget?.is_spent || itemState(id).isOpen || isInUse(draft);
  return isShown
    ? { field: budgetField(draft, owner) }
    : { button: openFieldButton(id, "Set a budget…") };
}

/** Normalise a typed amount. Phones capitalise, and the page itself shows dollars as "$5". */
function amountOf(text) {
  return text
    .trim()
    .toLowerCase()
    .replace(/^\$(.*)/, "$1usd");
}
