// A list of cards to deal with. A card that the user has acted on or is writing in stays after its
// cause has gone, so that neither the outcome nor the text is lost.

import { fill, h, keyedList } from "../core/dom.js";
import { discard, drafts, isInUse, textOf } from "../core/outbox.js";
import { onItemStateChange, setItemState, itemState } from "./actions.js";
import { action } from "./widgets.js";

const AT_ONCE = 30;

const leftWithText = new Map(); // by the name of the list

/**
 * Return a card list. Each item has an `id`, and may name the `draft` of its field. `draw` gets the
 * item with `isGone` set once its cause has gone.
 */
export function cardList(signal, name, draw) {
  const [cards, foot] = [h("div.stack"), h("div.more")];
  const element = h("div", { hidden: true }, cards, foot);
  const drawCards = keyedList(cards, draw);
  let [current, shown, limit] = [[], leftWithText.get(name) ?? [], AT_ONCE];
  const isBusy = ({ id, draft }) => itemState(id).outcome || isInUse(draft);

  function show(items) {
    current = items;
    const [before, ids] = [shown, new Set(items.map(({ id }) => id))];
    shown = items.filter((item, index) => index < limit || isBusy(item));
    const rest = items.length - shown.length;
    before.forEach((item, index) => {
      if (!ids.has(item.id) && isBusy(item)) shown.splice(index, 0, { ...item, isGone: true });
    });
    element.hidden = !shown.length;
    drawCards(shown.map((item) => ({ ...item, version: itemState(item.id).version })));
    fill(foot, rest > 0 && action("button", showMore, `Show more (${rest.toLocaleString()})`));
  }

  function showMore() {
    limit += AT_ONCE;
    show(current);
  }

  function leave() {
    for (const { draft } of shown) if (draft && !textOf(draft)) discard(draft);
    const withText = shown.filter(({ draft }) => textOf(draft));
    leftWithText.set(name, withText);
  }

  onItemStateChange(signal, () => show(current));
  drafts.addEventListener("change", () => show(current), { signal });
  signal.addEventListener("abort", leave);
  return { element, show, has: (id) => shown.some((one) => one.id === id) };
}

/** Return a button that removes a card whose cause has gone. */
export function closeButton({ id, draft }) {
  function close() {
    if (draft) discard(draft);
    setItemState(id, { outcome: undefined });
  }
  return action("button.quiet", close, textOf(draft) ? "Discard the text" : "Close");
}
