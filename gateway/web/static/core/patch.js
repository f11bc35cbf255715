// Makes the elements on the page look like freshly built ones, without replacing them. So a press,
// the focus, a selection, typed text and a scroll position all outlast a redraw.

const handlers = new WeakMap(); // by element, then by type of event
const held = new WeakMap(); // the elements that someone else redraws, each with its key

export function listen(element, type, handler) {
  handlers.set(element, { ...handlers.get(element), [type]: handler });
  element.addEventListener(type, dispatch);
}

function dispatch(event) {
  return handlers.get(event.currentTarget)?.[event.type]?.(event);
}

/** A held element is never patched. It gives way only to one with another key. */
export function hold(element, key = held.get(element) ?? element) {
  held.set(element, key);
  return element;
}

/** Returns the node to show: `old`, brought up to date, or `fresh` if the two are too unlike. */
export function patch(old, fresh) {
  if (old?.nodeName !== fresh.nodeName || held.get(old) !== held.get(fresh)) return fresh;
  if (held.has(old)) return old;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  const choice = fresh.querySelector(":scope > option[selected]")?.value;
  patchAttributes(old, fresh);
  handlers.delete(old);
  for (const entry of Object.entries(handlers.get(fresh) ?? {})) listen(old, ...entry);
  patchChildren(old, [...fresh.childNodes]);
  // Once a person has chosen from a list, the attribute alone no longer selects.
  if (choice !== undefined) old.value = choice;
  return old;
}

// These tell what the reader has done to an element, which no drawing knows.
const READERS_OWN = new Set(["aria-busy", "aria-disabled", "open"]);

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !READERS_OWN.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The page's policy refuses a style that is set as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
}

export function patchChildren(parent, children) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), kindOf);
  const shown = children.map((child) => patch(spare.get(kindOf(child))?.pop(), child));
  arrange(parent, shown);
}

/** Only a node of the same kind is reused, so a pressed link never comes to lead elsewhere. */
function kindOf(node) {
  if (held.has(node)) return held.get(node);
  if (node instanceof Text) return "#text";
  const key = node.getAttribute("key") ?? node.getAttribute("href");
  return `${node.nodeName} ${node.classList[0]} ${key}`;
}

/** Puts the children in order. The one with the focus would lose it, so the others move instead. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    const isFixed = child.parentNode === parent && child.contains(document.activeElement);
    if (child === next || isFixed) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}
