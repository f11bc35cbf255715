// Updates the page's elements to match freshly built ones, without replacing them. A click, the
// focus, a selection, typed text and a scroll position therefore all survive a redraw.

const handlers = new WeakMap(); // by element, then by type of event
const selfManaged = new WeakMap(); // elements that redraw themselves, each with its key

export function listen(element, type, handler) {
  handlers.set(element, { ...handlers.get(element), [type]: handler });
  element.addEventListener(type, dispatch);
}

function dispatch(event) {
  return handlers.get(event.currentTarget)?.[event.type]?.(event);
}

/** Mark an element so that it is never patched, and is replaced only by one with another key. */
export function markSelfManaged(element, key = selfManaged.get(element) ?? element) {
  selfManaged.set(element, key);
  return element;
}

/** Return the node to show: `old` after updating it, or `fresh` if the two differ too much. */
export function patch(old, fresh) {
  if (old?.nodeName !== fresh.nodeName || selfManaged.get(old) !== selfManaged.get(fresh))
    return fresh;
  if (selfManaged.has(old)) return old;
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

// These attributes come from the user's interaction, so a freshly built element lacks them.
const INTERACTION_ATTRIBUTES = new Set(["aria-busy", "aria-disabled", "open"]);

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

export function patchChildren(parent, children) {
  const reusable = Map.groupBy([...parent.childNodes].reverse(), kindOf);
  const shown = children.map((child) => patch(reusable.get(kindOf(child))?.pop(), child));
  arrange(parent, shown);
}

/**
 * Return the key by which nodes are reused. It includes `href`, so that a link never changes its
 * target during a click.
 */
function kindOf(node) {
  if (selfManaged.has(node)) return selfManaged.get(node);
  if (node instanceof Text) return "#text";
  const key = node.getAttribute("key") ?? node.getAttribute("href");
  return `${node.nodeName} ${node.classList[0]} ${key}`;
}

/** Put the children in order. The focused child is never moved, since it would lose the focus. */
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
