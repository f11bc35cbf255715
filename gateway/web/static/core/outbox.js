// What the person is writing, and what the daemon has not yet confirmed, by the id of its field.
// A call is kept with its key, so it is stored once however often the page or the daemon restarts.

import { call, newKey, untilLive } from "./gateway.js";
import { recall, remember } from "./memory.js";

/** Fires `change`, with the field's id as its `detail`. */
export const drafts = new EventTarget();

const outcomes = new Map();
const outbox = () => recall("outbox") ?? [];
const changed = (id) => drafts.dispatchEvent(new CustomEvent("change", { detail: id }));

export const textOf = (id) => recall(`draft.${id}`)?.text ?? "";
export const unsentOf = (id) => outbox().filter((letter) => letter.id === id);
/** The latest letter, with the daemon's `result` or the `failure`. */
export const outcomeOf = (id) => outcomes.get(id);
export const isInUse = (id) => Boolean(textOf(id) || unsentOf(id).length || outcomeOf(id));

export function setText(id, text, key) {
  remember(`draft.${id}`, text ? { text, key } : undefined);
  changed(id);
}

export function discard(id) {
  outcomes.delete(id);
  setText(id, "");
}

/** Moves a field's text to the outbox, so that what is typed next is a new message. */
export function send(id, [method, params], done) {
  const { text, key = newKey() } = recall(`draft.${id}`);
  const letter = { id, text, key, method, params, done, hasLeft: false };
  remember("outbox", [...outbox(), letter]);
  discard(id);
  deliver(letter);
}

/** Returns a letter's text to its field. Unedited, it keeps its key, in case it was stored. */
export function takeBack(letter) {
  const typed = textOf(letter.id);
  remove(letter);
  if (typed) setText(letter.id, `${letter.text}\n${typed}`);
  else setText(letter.id, letter.text, letter.key);
}

function remove(letter) {
  const others = outbox().filter((other) => other !== letter);
  remember("outbox", others.length ? others : undefined);
}

async function deliver(letter) {
  await untilLive();
  if (!outbox().includes(letter)) return;
  letter.hasLeft = true;
  remember("outbox", outbox());
  changed(letter.id);
  try {
    const result = await call(letter.method, { ...letter.params, key: letter.key });
    // A failure stays in sight for as long as its text is back in the field.
    if (!outcomeOf(letter.id)?.failure) outcomes.set(letter.id, { letter, result });
    remove(letter);
    changed(letter.id);
  } catch (error) {
    outcomes.set(letter.id, { letter, failure: error.message });
    takeBack(letter);
  }
}

outbox().forEach(deliver);
