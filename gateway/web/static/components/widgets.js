// Small components that several views share.

import { h } from "../core/dom.js";
import { fleet } from "../core/fleet.js";
import { loadStored, store } from "../core/storage.js";
import { href } from "../core/routes.js";
import { icon } from "./icons.js";
import { scroller } from "./scroller.js";
import { disableBriefly, isDisabled } from "./click-guard.js";

export function counted(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

export function badge(number, meaning) {
  const text = number > 999 ? "999+" : number;
  return number > 0 && h("span.badge", text, h("span.visually-hidden", ` ${meaning}`));
}

export function tag(text, tone = "") {
  return h(`span.tag.${tone}`, text);
}

export function empty(symbol, title, ...advice) {
  return h("div.empty", icon(symbol), h("h3", title), h("p", advice));
}

export function loading() {
  return h("div.loading", { role: "status" }, "Loading…");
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

export function section(title, ...content) {
  return h("section", h("h2", title), content);
}

/** Return a row of tabs. Each choice has a `label` and an address `to`, and one `isCurrent`. */
export function tabs(choices) {
  const tab = ({ label, to, isCurrent }) =>
    h("a", { href: to, "aria-current": isCurrent && "page" }, label);
  return h("div.tabs", choices.map(tab));
}

/** Return a button that ignores clicks while its `work` is in progress. */
export function action(selector, work, ...label) {
  async function onclick({ currentTarget: button, detail: isAimed }) {
    if (button.ariaBusy || (isAimed && isDisabled(button))) return;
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

/** Return a filter field that keeps its text when the user leaves and comes back. */
export function filterField(label, onChange) {
  function oninput({ currentTarget: field }) {
    store(`filter.${label}`, field.value);
    onChange();
  }
  const labels = { placeholder: label, "aria-label": label };
  const value = loadStored(`filter.${label}`);
  return h("input.filter", { type: "search", value, ...labels, oninput });
}

/** Return whether the text contains each of the filter's words. */
export function contains(text, filter) {
  const words = filter.value.toLowerCase().split(/\s+/);
  return words.every((word) => text.toLowerCase().includes(word));
}

/** Return an entry of a list pane, with `title` and `aside` on one line and `about` below. */
export function row({ to, isCurrent, mark, title, about, aside }) {
  return h(
    "a.row",
    { href: to, "aria-current": isCurrent && "page" },
    mark,
    h("span.row-text", h("span.row-title", title), h("span.row-about", about)),
    h("span.row-aside", aside),
  );
}
