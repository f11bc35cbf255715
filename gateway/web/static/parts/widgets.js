// Small pieces that several views have in common.

import { h } from "../core/dom.js";
import { fleet } from "../core/fleet.js";
import { recall, remember } from "../core/memory.js";
import { href } from "../core/routes.js";
import { icon } from "./icons.js";
import { scroller } from "./place.js";
import { holdBack, isUnsteady } from "./steady.js";

export function counted(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

export function badge(number, meaning) {
  const text = number > 999 ? "999+" : number;
  return number > 0 && h("span.badge", text, h("span.for-readers", ` ${meaning}`));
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

/** `section` is where a phone's back arrow leads. */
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

/** Links, each with a `label`, of which one `isCurrent`. */
export function tabs(choices) {
  const tab = ({ label, to, isCurrent }) =>
    h("a", { href: to, "aria-current": isCurrent && "page" }, label);
  return h("div.tabs", choices.map(tab));
}

/** A button that takes no second press while its `work` is under way. */
export function action(selector, work, ...label) {
  async function onclick({ currentTarget: button, detail: isAimed }) {
    if (button.ariaBusy || (isAimed && isUnsteady(button))) return;
    button.ariaBusy = "true";
    try {
      await work(button);
    } finally {
      button.ariaBusy = null;
    }
  }
  return h(selector, { type: "button", onclick }, label);
}

/** An `action` that changes something. It has to stand still first, and a viewer has none. */
export function changing(selector, work, ...label) {
  if (fleet.isReadOnly) return null;
  async function workOnce(button) {
    holdBack(button); // or the second half of a double tap would follow a quick answer
    await work();
  }
  const button = action(`${selector}.changing`, workOnce, label);
  button.setAttribute("key", button.textContent); // so that a redraw never turns it into another
  return button;
}

/** It keeps its words when the reader leaves and comes back. */
export function filterField(label, onChange) {
  function oninput({ currentTarget: field }) {
    remember(`filter.${label}`, field.value);
    onChange();
  }
  const labels = { placeholder: label, "aria-label": label };
  const value = recall(`filter.${label}`);
  return h("input.filter", { type: "search", value, ...labels, oninput });
}

/** Whether the text has each of the filter's words. */
export function contains(text, filter) {
  const words = filter.value.toLowerCase().split(/\s+/);
  return words.every((word) => text.toLowerCase().includes(word));
}

/** An entry of a list pane, with its `title` and `aside` on one line and `about` below. */
export function row({ to, isCurrent, mark, title, about, aside }) {
  return h(
    "a.row",
    { href: to, "aria-current": isCurrent && "page" },
    mark,
    h("span.row-text", h("span.row-title", title), h("span.row-about", about)),
    h("span.row-aside", aside),
  );
}
