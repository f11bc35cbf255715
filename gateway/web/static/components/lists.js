// The list pane beside a view: its frame, its rows and its filter.

import { fill, h, keyedList } from "../core/dom.js";
import { fleet, follow, inProject } from "../core/fleet.js";
import { currentRoute } from "../core/routes.js";
import { loadStored, store } from "../core/storage.js";
import { empty, header, scroller } from "./widgets.js";

/** Return a list pane. `draw` is called after each navigation, to mark the current row. */
export function listPane(signal, draw, { title, about, filter }, ...content) {
  addEventListener("hashchange", draw, { signal });
  return [header({ title, about }), filter, scroller(title, content)];
}

/** Return a list pane with a row for each item of `fleet[kind]` in the chosen project. */
export function fleetListPane(signal, kind, { title, rowOf, isRelevant, command }) {
  const [list, blank] = [h("ul", { "aria-label": title }), h("div")];
  const show = keyedList(list, (item) => h("li", rowOf(item)));
  function draw() {
    const items = fleet[kind].filter(({ name }) => inProject(name));
    show(items.map(listItem));
    fill(blank, !items.length && empty(kind, `No ${kind}`, "Make one with ", h("code", command)));
  }
  follow(signal, draw, isRelevant);
  return listPane(signal, draw, { title }, list, blank);
}

/** Convert something with a `name` into an item of a `keyedList`, and mark it if it is open. */
export function listItem(named) {
  return { ...named, id: named.name, isCurrent: named.name === currentRoute().name };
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
