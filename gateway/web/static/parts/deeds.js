// What the person has opened or done in a view, by the id of the thing, and what came of it.

import { h } from "../core/dom.js";
import { fleet } from "../core/fleet.js";
import { connection, write } from "../core/gateway.js";
import { inPageTerms, warningIn } from "./outcomes.js";
import { action, changing } from "./widgets.js";

const NOT_CONNECTED = "Nothing was done, since the daemon is out of reach.";

const states = new Map();
const news = new EventTarget();
let version = 0;

/** `version` changes with each `note`, so a list can tell which of its items to draw again. */
export const stateOf = (id) => states.get(id) ?? {};

export function note(id, changes) {
  states.set(id, { ...stateOf(id), ...changes, version: ++version });
  news.dispatchEvent(new Event("change"));
}

/** Calls `draw` after each `note`. All is forgotten when the view is left. */
export function followDeeds(signal, draw) {
  news.addEventListener("change", draw, { signal });
  signal.addEventListener("abort", () => states.clear());
}

/**
 * A button that makes one call. `done` is said only once that has succeeded. `sentIn(result)` finds
 * the part that may hold a warning. Without a connection it is refused, because by the time that
 * one is back the call could hit another run than the one on the page.
 */
export function deed(id, label, [method, params], { done, look = "", sentIn = (all) => all }) {
  async function work() {
    if (connection.state !== "live") return note(id, { outcome: { failure: NOT_CONNECTED } });
    note(id, { outcome: {} });
    try {
      const warning = warningIn(sentIn(await write(method, params)));
      note(id, { outcome: { done, warning } });
    } catch (error) {
      if (!stateOf(id).outcome) throw error; // its view was left, so the frame has to show this
      note(id, { outcome: { failure: inPageTerms(error.message) } });
    }
  }
  return changing(`button.${look}`, work, label);
}

/** A button that brings up a field, by making its thing one that `isOpen`. */
export function opener(id, label) {
  return !fleet.isReadOnly && action("button.quiet", () => note(id, { isOpen: true }), label);
}

export function outcomeLine(id) {
  const { done, warning, failure } = stateOf(id).outcome ?? {};
  return h(
    "p.outcome",
    { role: "status" },
    failure && h("span.failure", failure),
    done && h("span.good", done),
    warning && [" ", h("span.warning", warning)],
  );
}

/** The result of `load` once it is there, which causes a redraw. Until then it is undefined. */
export function fetched(id, load) {
  if (!stateOf(id).isFetching) {
    states.set(id, { ...stateOf(id), isFetching: true });
    load().then(
      (value) => note(id, { value }),
      (error) => note(id, { outcome: { failure: inPageTerms(error.message) } }),
    );
  }
  return stateOf(id).value;
}
