// A pane that is scrolled to where the reader left it, as soon as it has the content for that.

import { h } from "../core/dom.js";
import { recall, remember } from "../core/memory.js";

export function scroller(key, ...children) {
  const content = h("div", children);
  const pane = h("div.scroller", { onscroll, onwheel: settle, onpointerdown: settle }, content);
  const slot = `place.${key}`;
  let isSettled = false;

  function settle() {
    isSettled = true;
  }

  function onscroll() {
    if (isSettled && pane.clientHeight) remember(slot, pane.scrollTop || undefined);
  }

  function restore() {
    // A pane that a phone hides forgets how far it was scrolled.
    if (!pane.clientHeight) isSettled = false;
    if (isSettled || !pane.clientHeight) return;
    const wanted = recall(slot) ?? 0;
    pane.scrollTop = wanted;
    isSettled = pane.scrollTop > wanted - 1;
  }

  new ResizeObserver(restore).observe(content);
  return pane;
}
