// The only way that anything gets into the page. A string always becomes text, never markup.

import { arrange, hold, listen, patch, patchChildren } from "./patch.js";

// Control characters, and those that reorder text, as in actors/base/text.py.
const UNSAFE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
// Whatever draws nothing, or only a gap, but for the plain space, the tab and the newline.
const UNSEEN = /(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]/gu;

export const visible = (text) => escaping(UNSAFE, text);

/** For what a person must see in full before releasing it. Even an emoji's joiner is shown. */
export const revealed = (text) => escaping(UNSEEN, text);

function escaping(pattern, text) {
  return text.replaceAll("\r\n", "\n").replace(pattern, (character) => {
    const hex = character.codePointAt(0).toString(16);
    return hex.length > 4 ? `\\U${hex.padStart(8, "0")}` : `\\u${hex.padStart(4, "0")}`;
  });
}

/** `h("a.row", {href, onclick}, "text", node)`. Attributes are optional; blanks are left out. */
export const h = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

function builder(create) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = create(tag);
    for (const name of classes) if (name) element.classList.add(name);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) listen(element, name.slice(2), value);
      else if (name.startsWith("--")) element.style.setProperty(name, value);
      else if (!isBlank(value)) element.setAttribute(name, value === true ? "" : value);
    }
    for (const node of nodes(children)) element.append(node);
    return element;
  };
}

const isBlank = (value) => value === undefined || value === null || value === false;

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => !isBlank(child) && child !== "")
    .map((child) => {
      if (!(child instanceof Node)) return new Text(visible(String(child)));
      if (child.isConnected) hold(child);
      return child;
    });
}

/**
 * Makes an element's children look like these. Those on the page stay where they can, so a handler
 * must reach its element through the event, unless that element is `kept`.
 */
export function fill(element, ...children) {
  patchChildren(hold(element), nodes(children));
}

/** For a part with a state of its own. A redraw that has the same `key` leaves it as it is. */
export const kept = (key, element) => hold(element, key);

/**
 * Returns a function that shows items in `container`, each with an `id`. It draws only those that
 * have changed, so an item must hold all that `draw` shows of it.
 */
export function keyedList(container, draw) {
  let drawn = new Map();
  hold(container);
  return (items) => {
    const previous = drawn;
    drawn = new Map();
    for (const item of items) {
      const look = JSON.stringify(item);
      const old = previous.get(item.id);
      const node = old?.look === look ? old.node : patch(old?.node, draw(item));
      drawn.set(item.id, { look, node });
    }
    const shown = [...drawn.values()].map(({ node }) => node);
    arrange(container, shown);
  };
}
