// Builds the page's elements, and updates them in place. A string becomes text, never markup.
// A redraw reuses elements, so clicks, the focus, selections, typed text and scrolling survive it.

// Control characters, and those that reorder text, as in actors/base/text.py.
const UNSAFE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
// Characters that draw nothing or only a gap, except the plain space, the tab and the newline.
const INVISIBLE = /(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]/gu;
// These attributes come from the user's interaction, so a freshly built element lacks them.
const INTERACTION_ATTRIBUTES = new Set(["aria-busy", "aria-disabled", "open"]);

const handlers = new WeakMap(); // by element, then by type of event
const selfManaged = new WeakSet(); // elements whose content a parent's redraw leaves alone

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

/** Return a function like `h` that makes its elements with `create(tag)`. */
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
    for (const node of toNodes(children)) element.append(node);
    return element;
  };
}

const isBlank = (value) => value === undefined || value === null || value === false;

function toNodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => !isBlank(child) && child !== "")
    .map((child) => {
      if (!(child instanceof Node)) return new Text(escapeUnsafe(String(child)));
      if (child.isConnected) selfManaged.add(child);
      return child;
    });
}

/**
 * Make an element's children match these. Existing nodes are reused where possible, so a handler
 * must get its element from the event, unless that element is itself the target of a `fill`.
 */
export function fill(element, ...children) {
  selfManaged.add(element);
  patchChildren(element, toNodes(children));
}

/**
 * Return a function that shows items in `container`, each with an `id`. Only changed items are
 * drawn again, so an item must contain everything that `draw` shows of it.
 */
export function keyedList(container, draw) {
  let drawn = new Map();
  selfManaged.add(container);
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

/** Set an element's handler for one type of event, in a way that `patch` can replace. */
function listen(element, type, handler) {
  handlers.set(element, { ...handlers.get(element), [type]: handler });
  element.addEventListener(type, dispatch);
}

function dispatch(event) {
  return handlers.get(event.currentTarget)?.[event.type]?.(event);
}

/** Return the node to show: `old` after updating it, or `fresh` if the two differ too much. */
export function patch(old, fresh) {
  if (old?.nodeName !== fresh.nodeName || selfManaged.has(old) || selfManaged.has(fresh))
    return fresh;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  const choice = fresh.querySelector(":scope > option[selected]")?.value;
  patchAttributes(old, fresh);
  handlers.delete(old);
  for (const entry of Object.entries(handlers.get(fresh) ?? {})) listen(old, ...entry);
  patchChildren(old, [...fresh.childNodes]);
  // Once the user has chosen an option, the `selected` attribute alone has no effect.
  if (choice !== undefined) old.value = choice;
  return old;
}

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !INTERACTION_ATTRIBUTES.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The page's policy refuses a style that is set as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
}

function patchChildren(parent, children) {
  const reusable = Map.groupBy([...parent.childNodes].reverse(), reuseKey);
  const shown = children.map((child) => patch(reusable.get(reuseKey(child))?.pop(), child));
  arrange(parent, shown);
}

/** Return the key for reusing a node. It has the `href`, so no link changes during a click. */
function reuseKey(node) {
  if (selfManaged.has(node)) return node;
  if (node instanceof Text) return "#text";
  const key = node.getAttribute("key") ?? node.getAttribute("href");
  return `${node.nodeName} ${node.classList[0]} ${key}`;
}

/** Put the children in order. The focused child is never moved, since it would lose the focus. */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    const isFixed = child.parentNode === parent && child.contains(document.activeElement);
    if (child === next || isFixed) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}
