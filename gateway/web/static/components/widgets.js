// Small components that several views share.

import { h } from "../core/dom.js";
import { fleet } from "../core/fleet.js";
import { href } from "../core/routes.js";
import { loadStored, store } from "../core/storage.js";
import { disableBriefly, isDisabled } from "./click-guard.js";
import { icon } from "./icons.js";

export function badge(number, meaning) {
  const text = number > 999 ? "999+" : number;
  return number > 0 && h("span.badge", text, h("span.visually-hidden", ` ${meaning}`));
}

export const tag = (text, tone = "") => h(`span.tag.${tone}`, text);
export const loading = () => h("div.loading", { role: "status" }, "Loading…");
export const section = (title, ...content) => h("section", h("h2", title), content);

/** Return a name in bold, as a link if it has an address `to`. */
export const nameLink = (name, to) =>
  h(to ? "a.sender" : "strong.sender", { href: to || null }, name);

/** Return the placeholder for a view that has nothing to show. */
export function empty(symbol, title, ...advice) {
  return h("div.empty", icon(symbol), h("h3", title), h("p", advice));
}

/** Return a view's header. `section` is where a phone's back arrow leads. */
export function header({ title, about, section, actions }) {
  return h(
    "header.header",
    section && h("a.back", { href: href(section), "aria-label": "Back" }, icon("back")),
    h("div.heading", h("h1", title), about && h("div.about", about)),
    actions && h("div.actions", actions),
  );
}

export function page(heading, ...content) {
  return [header(heading), scroller(location.hash, h("div.page", content))];
}

/** Return a pane that restores its scroll position as soon as it has enough content. */
export function scroller(key, ...children) {
  const content = h("div", children);
  const storageKey = `scroll.${key}`;
  let isRestored = false;
  const stopRestoring = () => (isRestored = true);
  const handlers = { onscroll, onwheel: stopRestoring, onpointerdown: stopRestoring };
  const pane = h("div.scroller", handlers, content);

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

/** Return a row of tabs. Each choice has a `label` and an address `to`, and one `isCurrent`. */
export function tabs(choices) {
  const tab = ({ label, to, isCurrent }) =>
    h("a", { href: to, "aria-current": isCurrent && "page" }, label);
  return h("div.tabs", choices.map(tab));
}

/** Return a button that ignores clicks while its `work` is in progress. */
export function action(selector, work, ...label) {
  async function onclick({ currentTarget: button, detail: isByPointer }) {
    if (button.ariaBusy || (isByPointer && isDisabled(button))) return;
    button.ariaBusy = "true";
    try {
      await work(button);
    } finally {
      button.ariaBusy = null;
    }
  }
  return h(selector, { type: "button", onclick }, label);
}

/** Return a button that writes, guarded against accidental clicks. A viewer gets null. */
export function writeButton(selector, work, ...label) {
  if (fleet.isReadOnly) return null;
  async function workOnce(button) {
    disableBriefly(button); // a quick answer must not let a double tap through
    await work();
  }
  const button = action(`${selector}.write`, workOnce, label);
  button.setAttribute("key", button.textContent); // a redraw must not reuse it for another action
  return button;
}

/** Return a "Show more" button if any entries are left. */
export const showMoreButton = (rest, showMore) =>
  rest > 0 && action("button", showMore, `Show more (${rest.toLocaleString()})`);

/** Return a list of `{label: value}`, without the rows that have no value. */
export function detailList(values) {
  const rows = Object.entries(values).filter(([, value]) => value);
  const cells = rows.map(([label, value]) => [h("dt", label), h("dd", value)]);
  return rows.length > 0 && h("dl.details", cells);
}
