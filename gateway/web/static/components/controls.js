// The buttons and fields that act on sessions, queues, requests, jailed notices and unread mail.

import { h } from "../core/dom.js";
import { fleet } from "../core/fleet.js";
import { call, write } from "../core/gateway.js";
import { isInUse } from "../core/outbox.js";
import { callButton, itemState, openFieldButton, setItemState } from "./actions.js";
import { verbatim } from "./body.js";
import { composer } from "./composer.js";
import { icon } from "./icons.js";
import { action, writeButton } from "./widgets.js";

const MARK_READ = "Mark as read";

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
  const options = { done: "Resumed.", variant: "primary" };
  return callButton(id, "Resume", ["queue.resume", { name }], options);
}

export function retryButton(id, request_id) {
  const options = { done: "Put back in its queue.", variant: "primary" };
  return callButton(id, "Retry", ["queue.retry", { request_id }], options);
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
  const amount = text.trim().toLowerCase();
  return amount.replace(/\$([\d.]+)/, "$1usd");
}

/** Return a jailed notice's `content` and `buttons`. Its `read` button comes before Release. */
export function jailedNotice(id, noticeId, target, about) {
  const { notice } = itemState(id);
  const load = async () => setItemState(id, { notice: await call("jail.show", { id: noticeId }) });
  const read = !notice && action("button.read", load, "Read");
  const findDelivery = ({ released }) => released[0];
  const released = { done: "Released.", variant: "primary", findDelivery };
  return {
    content: [about && verbatim(about), notice && h("blockquote.source", verbatim(notice.body))],
    read,
    buttons: [
      read || callButton(id, `Release to ${target}`, ["jail.release", { id: noticeId }], released),
      callButton(id, "Reject", ["jail.reject", { id: noticeId }], { done: "Rejected." }),
    ],
  };
}

const markButton = (ack, label) =>
  writeButton("button", () => write("msg.ack", ack), icon("check"), label);
const disabledMarkButton = () =>
  !fleet.isReadOnly && h("button", { type: "button", disabled: true }, icon("check"), MARK_READ);

/** Return a button that marks only the `seen` messages, since an agent never gets marked mail. */
export function markSeen({ reader, unread, seen }) {
  if (!seen.length) return disabledMarkButton();
  const ack = { topic: `inbox:${reader}`, reader, seqs: seen.map(({ seq }) => seq) };
  const label = seen.length < unread ? `Mark ${seen.length} of ${unread} as read` : MARK_READ;
  return markButton(ack, label);
}

/** Return a button that marks the user's own mail `through` a seq, even if some is unseen. */
export function markAll({ topic, through, unread, seen }) {
  if (!unread || !through) return disabledMarkButton();
  const unseen = unread - seen.length;
  const counts = `${unread.toLocaleString()}, ${unseen.toLocaleString()} unseen`;
  return markButton({ topic, through }, unseen > 0 ? `Mark all ${counts}` : MARK_READ);
}
