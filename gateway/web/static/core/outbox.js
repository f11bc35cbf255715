// Drafts, and outgoing messages that the daemon has not confirmed, by the id of their field. A call
// is kept with its key, so it is stored once however often the page or the daemon restarts.

import { call, newKey, untilLive } from "./gateway.js";
import { loadStored, store } from "./storage.js";

/** Fires `change`, with the field's id as its `detail`. */
export const drafts = new EventTarget();

const outcomes = new Map();
const outbox = () => loadStored("outbox") ?? [];
const changed = (id) => drafts.dispatchEvent(new CustomEvent("change", { detail: id }));

export const textOf = (id) => loadStored(`draft.${id}`)?.text ?? "";
export const unsentOf = (id) => outbox().filter((outgoing) => outgoing.id === id);
/** Return the field's latest `outgoing` message, with the daemon's `result` or the `failure`. */
export const outcomeOf = (id) => outcomes.get(id);
export const isInUse = (id) => Boolean(textOf(id) || unsentOf(id).length || outcomeOf(id));

export function setText(id, text, key) {
  store(`draft.${id}`, text ? { text, key } : undefined);
  changed(id);
}

export function discard(id) {
  outcomes.delete(id);
  setText(id, "");
}

/** Move a field's text to the outbox and deliver it. What is typed next is a new message. */
export function send(id, [method, params], done) {
  const { text, key = newKey() } = loadStored(`draft.${id}`);
  const outgoing = { id, text, key, method, params, done, hasLeft: false };
  store("outbox", [...outbox(), outgoing]);
  discard(id);
  deliver(outgoing);
}

/**
 * Put an outgoing message's text back in its field. It keeps its key unless it is edited, in case
 * it was stored after all.
 */
export function returnToDraft(outgoing) {
  const typed = textOf(outgoing.id);
  remove(outgoing);
  if (typed) setText(outgoing.id, `${outgoing.text}\n${typed}`);
  else setText(outgoing.id, outgoing.text, outgoing.key);
}

function remove(outgoing) {
  const others = outbox().filter((other) => other !== outgoing);
  store("outbox", others.length ? others : undefined);
}

async function deliver(outgoing) {
  await untilLive();
  if (!outbox().includes(outgoing)) return;
  outgoing.hasLeft = true;
  store("outbox", outbox());
  changed(outgoing.id);
  try {
    const result = await call(outgoing.method, { ...outgoing.params, key: outgoing.key });
    // An earlier failure stays visible while its text is back in the field.
    if (!outcomeOf(outgoing.id)?.failure) outcomes.set(outgoing.id, { outgoing, result });
    remove(outgoing);
    changed(outgoing.id);
  } catch (error) {
    outcomes.set(outgoing.id, { outgoing, failure: error.message });
    returnToDraft(outgoing);
  }
}

outbox().forEach(deliver);
