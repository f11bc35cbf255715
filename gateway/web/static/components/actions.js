// Buttons that call the daemon, and each item's state in the current view: whether its field is
// open, what has been fetched for it, and the outcome of its last call.

import { h } from "../core/dom.js";
import { fleet } from "../core/fleet.js";
import { connection, write } from "../core/gateway.js";
import { adaptAdvice, warningIn } from "./feedback.js";
import { action, writeButton } from "./widgets.js";

const NOT_CONNECTED = "Nothing was done, since the daemon is out of reach.";

const states = new Map();
const events = new EventTarget();
let version = 0;

/** Return an item's state. Its `version` changes with each update, so lists know what to redraw. */
export const itemState = (id) => states.get(id) ?? {};

export function setItemState(id, changes) {
  states.set(id, { ...itemState(id), ...changes, version: ++version });
  events.dispatchEvent(new Event("change"));
}

/** Call `draw` after each `setItemState`. All states are cleared when the view is left. */
export function onItemStateChange(signal, draw) {
  events.addEventListener("change", draw, { signal });
  signal.addEventListener("abort", () => states.clear());
}

/**
 * Return a button that makes one call, and shows `done` if that succeeds. `findDelivery(result)`
 * selects the part that may have a warning. Without a connection the click is refused, since a
 * later call could affect another run than the one on the page.
 */
export function callButton(id, label, [method, params], options) {
  const { done, variant = "", findDelivery = (all) => all } = options;
  async function work() {
    if (connection.state !== "live")
      return setItemState(id, { outcome: { failure: NOT_CONNECTED } });
    setItemState(id, { outcome: {} });
    try {
      const warning = warningIn(findDelivery(await write(method, params)));
      setItemState(id, { outcome: { done, warning } });
    } catch (error) {
      if (!itemState(id).outcome) throw error; // the view was left, so the banner shows the error
      setItemState(id, { outcome: { failure: adaptAdvice(error.message) } });
    }
  }
  return writeButton(`button.${variant}`, work, label);
}

/** Return a button that sets the item's `isOpen`, which reveals its field. */
export function openFieldButton(id, label) {
  const open = () => setItemState(id, { isOpen: true });
  return !fleet.isReadOnly && action("button.quiet", open, label);
}

/** Return the line that shows the outcome of the item's last call. */
export function outcomeLine(id) {
  const { done, warning, failure } = itemState(id).outcome ?? {};
  return h(
    "p.outcome",
    { role: "status" },
    failure && h("span.failure", failure),
    done && h("span.good", done),
    warning && [" ", h("span.warning", warning)],
  );
}

/** Return the result of `load`, or undefined until it arrives and causes a redraw. */
export function fetched(id, load) {
  if (!itemState(id).isFetching) {
    states.set(id, { ...itemState(id), isFetching: true });
    load().then(
      (value) => setItemState(id, { value }),
      (error) => setItemState(id, { outcome: { failure: adaptAdvice(error.message) } }),
    );
  }
  return itemState(id).value;
}
