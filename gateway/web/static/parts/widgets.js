// Small pieces that several views have in common.

import { h } from "../core/dom.js";
import { href } from "../core/routes.js";
import { icon } from "./icons.js";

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
  return [header(heading), h("div.scroller", h("div.page", content))];
}

/** A button that takes no second press while its `work` is under way. */
export function action(selector, work, ...label) {
  const button = h(selector, { type: "button", onclick }, label);
  async function onclick() {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      await work();
    } finally {
      button.ariaBusy = null;
    }
  }
  return button;
}

export function filterField(label, oninput) {
  return h("input.filter", { type: "search", placeholder: label, "aria-label": label, oninput });
}

export function contains(text, filter) {
  return text.toLowerCase().includes(filter.value.trim().toLowerCase());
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
