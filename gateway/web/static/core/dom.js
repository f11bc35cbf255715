// Builds every element of the page. A string always becomes text, never markup.

import { arrange, markSelfManaged, listen, patch, patchChildren } from "./patch.js";

// Control characters, and those that reorder text, as in actors/base/text.py.
const UNSAFE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
// Characters that draw nothing or only a gap, except the plain space, the tab and the newline.
const INVISIBLE = /(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]/gu;

export const escapeUnsafe = (text) => escapeMatches(UNSAFE, text);

/** Escape every invisible character, even an emoji's joiner, in text that a person must review. */
export const escapeInvisible = (text) => escapeMatches(INVISIBLE, text);

function escapeMatches(pattern, text) {
  return text.replaceAll("\r\n", "\n").replace(pattern, (character) => {
    const hex = character.codePointAt(0).toString(16);
    return hex.length > 4 ? `\\U${hex.padStart(8, "0")}` : `\\u${hex.padStart(4, "0")}`;
  });
}

/**
 * Build an element: `h("a.row", {href, onclick}, "text", node)`. Attributes are optional, and blank
 * values are left out.
 */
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
      if (!(child instanceof Node)) return new Text(escapeUnsafe(String(child)));
      if (child.isConnected) markSelfManaged(child);
      return child;
    });
}

/**
 * Make an element's children match these. Existing nodes are reused where possible, so a handler
 * must get its element from the event, unless that element is `selfManaged`.
 */
export function fill(element, ...children) {
  patchChildren(markSelfManaged(element), nodes(children));
}

/** Mark an element that has its own state. A redraw with the same `key` leaves it unchanged. */
export const selfManaged = (key, element) => markSelfManaged(element, key);

/**
 * Return a function that shows items in `container`, each with an `id`. Only changed items are
 * drawn again, so an item must contain everything that `draw` shows of it.
 */
export function keyedList(container, draw) {
  let drawn = new Map();
  markSelfManaged(container);
  return (items) => {
    const previous = drawn;
    drawn = new Map();
    for (const item of items) {
      const json = JSON.stringify(item);
      const old = previous.get(item.id);
      const node = old?.json === json ? old.node : patch(old?.node, draw(item));
      drawn.set(item.id, { json, node });
    }
    const shown = [...drawn.values()].map(({ node }) => node);
    arrange(container, shown);
  };
}
