// A list of cards to deal with. A card that the user has acted on or is writing in stays after its
// cause has gone, so that neither the outcome nor the text is lost.

import { fill, h, keyedList } from "../core/dom.js";
import { discard, drafts, isInUse, textOf } from "../core/outbox.js";
import { itemState, onItemStateChange, outcomeLine, setItemState } from "./actions.js";
import { body } from "./body.js";
import { action, showMoreButton } from "./widgets.js";

const AT_ONCE = 30;
const EXCERPT_CHARACTERS = 200;

const leftWithText = new Map(); // the cards that had a draft when their list was left, by list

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
    fill(foot, showMoreButton(rest, showMore));
  }

  function showMore() {
    limit += AT_ONCE;
    show(current);
  }

  function saveDrafts() {
    for (const { draft } of shown) if (draft && !textOf(draft)) discard(draft);
    const withText = shown.filter(({ draft }) => textOf(draft));
    leftWithText.set(name, withText);
  }

  onItemStateChange(signal, () => show(current));
  drafts.addEventListener("change", () => show(current), { signal });
  signal.addEventListener("abort", saveDrafts);
  return { element, show, has: (id) => shown.some((one) => one.id === id) };
}

/** Return an item's card. Once its cause has gone, a Close button replaces the `buttons`. */
export function itemCard(item, { heading, content, buttons }) {
  const { id, isGone } = item;
  return h(
    `article.card.item.${isGone ? "gone" : ""}`,
    h("header", heading),
    content,
    h("footer.controls", !isGone && buttons, outcomeLine(id), isGone && closeButton(item)),
  );
}

/** Return a button that removes a card whose cause has gone. */
export function closeButton({ id, draft }) {
  function close() {
    if (draft) discard(draft);
    setItemState(id, { outcome: undefined });
  }
  return action("button.quiet", close, textOf(draft) ? "Discard the text" : "Close");
}

export const mayBeCut = (text) => [...text].length >= EXCERPT_CHARACTERS;

/** Return the `start` of a card's text, with a button that calls `load` for the whole `body`. */
export function excerpt(id, start, load) {
  const { whole } = itemState(id);
  if (whole || !mayBeCut(start)) return body(whole?.body ?? start, { isWhole: true });
  const showAll = async () => setItemState(id, { whole: await load() });
  return body(`${start}…`, { footer: () => action("button.link", showAll, "Show all") });
}
