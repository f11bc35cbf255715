// A text of which a listing has only the start.

import { body } from "./body.js";
import { note, stateOf } from "./deeds.js";
import { action } from "./widgets.js";

const EXCERPT_CHARACTERS = 200;

export const mayBeCut = (text) => [...text].length >= EXCERPT_CHARACTERS;

/** `load` fetches something that has the whole `body`, for the card with this `id`. */
export function excerpt(id, start, load) {
  const { whole } = stateOf(id);
  if (whole || !mayBeCut(start)) return body(whole?.body ?? start, { isWhole: true });
  const showAll = async () => note(id, { whole: await load() });
  return body(`${start}…`, { footer: () => action("button.link", showAll, "Show all") });
}
