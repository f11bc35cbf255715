// A pane that restores its scroll position as soon as it has enough content.

import { h } from "../core/dom.js";
import { loadStored, store } from "../core/storage.js";

export function scroller(key, ...children) {
  const content = h("div", children);
  const pane = h(
    "div.scroller",
    { onscroll, onwheel: stopRestoring, onpointerdown: stopRestoring },
    content,
  );
  const storageKey = `scroll.${key}`;
  let isRestored = false;

  function stopRestoring() {
    isRestored = true;
  }

  function onscroll() {
    if (isRestored && pane.clientHeight) store(storageKey, pane.scrollTop || undefined);
  }

  function restore() {
    // A hidden pane, as on a phone, loses its scroll position.
    if (!pane.clientHeight) isRestored = false;
    if (isRestored || !pane.clientHeight) return;
    const wanted = loadStored(storageKey) ?? 0;
    pane.scrollTop = wanted;
    isRestored = pane.scrollTop > wanted - 1;
  }

  new ResizeObserver(restore).observe(content);
  return pane;
}
