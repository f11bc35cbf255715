// Keyboard shortcuts, and the dialog that lists them.

import { h } from "./core/dom.js";
import { href } from "./core/routes.js";

const HELP = [
  ["1 … 9", "Go to a section"],
  ["j k", "Open the next or the previous in the list"],
  ["f", "Filter the list"],
  ["c", "Write a message"],
  ["Enter", "Send. With Shift, start a new line"],
  ["/", "Search"],
  ["Esc", "Leave a field"],
  ["?", "Show these keys"],
];

const helpEntry = ([keys, meaning]) => [h("dt", h("kbd", keys)), h("dd", meaning)];

/** Listen for the shortcuts, and return the dialog that lists them. */
export function shortcuts(signal, sections) {
  const help = h(
    "dialog",
    { "aria-label": "Keyboard shortcuts" },
    h("h2", "Keyboard shortcuts"),
    h("dl", HELP.map(helpEntry)),
    h("button", { type: "button", onclick: () => help.close() }, "Close"),
  );
  const go = (section) => () => (location.hash = href(section));
  const actions = {
    ...Object.fromEntries(sections.slice(0, 9).map((section, index) => [index + 1, go(section)])),
    j: () => openAdjacentRow(1),
    k: () => openAdjacentRow(-1),
    f: () => focus(".filter"),
    c: () => focus(":not([hidden]) > .composer textarea"),
    "/": () => focus("[name=words]") || go("search")(),
    "?": () => help.showModal(),
  };
  function onKey(event) {
    if (help.open || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input, textarea, select")) {
      if (event.key === "Escape") leaveField(event);
    } else if (event.key in actions) {
      event.preventDefault();
      actions[event.key]();
    }
  }
  addEventListener("keydown", onKey, { signal });
  return help;
}

/** Leave a field. By default, Escape would also clear a search field, with no input event. */
function leaveField(event) {
  event.preventDefault();
  event.target.blur();
}

function focus(selector) {
  const field = document.querySelector(selector);
  field?.focus();
  return field;
}

function openAdjacentRow(direction) {
  const rows = [...document.querySelectorAll(".list a.row")];
  const next = rows[rows.findIndex(({ hash }) => hash === location.hash.split("?")[0]) + direction];
  next?.focus();
  next?.click();
}
