// A list of things to deal with. One that the person has acted on, or is writing about, stays in
// its place after its cause has gone, so that neither its outcome nor their text is lost.

import { fill, h, keyedList } from "../core/dom.js";
import { discard, drafts, isInUse, textOf } from "../core/outbox.js";
import { followDeeds, note, stateOf } from "./deeds.js";
import { action } from "./widgets.js";

const AT_ONCE = 30;

const leftWithText = new Map(); // by the name of the list

/**
 * Each item has an `id`, and may have the `draft` that its field writes. `draw` is told whether it
 * `isGone`.
 */
export function cardList(signal, name, draw) {
  const [cards, foot] = [h("div.stack"), h("div.more")];
  const element = h("div", { hidden: true }, cards, foot);
  const drawCards = keyedList(cards, draw);
  let [standing, shown, limit] = [[], leftWithText.get(name) ?? [], AT_ONCE];
  const isBusy = ({ id, draft }) => stateOf(id).outcome || isInUse(draft);

  function show(items) {
    standing = items;
    const [before, ids] = [shown, new Set(items.map(({ id }) => id))];
    shown = items.filter((item, index) => index < limit || isBusy(item));
    const rest = items.length - shown.length;
    before.forEach((item, index) => {
      if (!ids.has(item.id) && isBusy(item)) shown.splice(index, 0, { ...item, isGone: true });
    });
    element.hidden = !shown.length;
    drawCards(shown.map((item) => ({ ...item, version: stateOf(item.id).version })));
    fill(foot, rest > 0 && action("button", showMore, `Show more (${rest.toLocaleString()})`));
  }

  function showMore() {
    limit += AT_ONCE;
    show(standing);
  }

  function leave() {
    for (const { draft } of shown) if (draft && !textOf(draft)) discard(draft);
    const withText = shown.filter(({ draft }) => textOf(draft));
    leftWithText.set(name, withText);
  }

  followDeeds(signal, () => show(standing));
  drafts.addEventListener("change", () => show(standing), { signal });
  signal.addEventListener("abort", leave);
  return { element, show, has: (id) => shown.some((one) => one.id === id) };
}

/** Takes a card whose cause has gone off the page. */
export function closeButton({ id, draft }) {
  function close() {
    if (draft) discard(draft);
    note(id, { outcome: undefined });
  }
  return action("button.quiet", close, textOf(draft) ? "Discard the text" : "Close");
}
