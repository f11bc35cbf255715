// The start of a text from a listing, with a button that loads the rest.

import { body } from "./body.js";
import { setItemState, itemState } from "./actions.js";
import { action } from "./widgets.js";

const EXCERPT_CHARACTERS = 200;

export const mayBeCut = (text) => [...text].length >= EXCERPT_CHARACTERS;

/**
 * Return the excerpt for the card with this `id`. `load` fetches an object with the whole `body`.
 */
export function excerpt(id, start, load) {
  const { whole } = itemState(id);
  if (whole || !mayBeCut(start)) return body(whole?.body ?? start, { isWhole: true });
  const showAll = async () => setItemState(id, { whole: await load() });
  return body(`${start}…`, { footer: () => action("button.link", showAll, "Show all") });
}
