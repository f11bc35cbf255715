// A scrolling list of messages, which follows the newest unless the reader has scrolled away.

import { fill, h, keyedList } from "../core/dom.js";
import { follow } from "../core/fleet.js";
import { messagePreview } from "../core/history.js";
import { currentRoute, isRevisit } from "../core/routes.js";
import { loadStored, store } from "../core/storage.js";
import { dayOf } from "./format.js";
import { icon } from "./icons.js";
import { withThreads } from "./threads.js";
import { action, loading } from "./widgets.js";

const NEAR_PIXELS = 60;
const SEEN_AFTER_MS = 300;

/**
 * Return a timeline. Its scroll position is stored under `name`. `onChange` is called when the
 * messages or the `seen` ids change. The route's `at` may name a message to open it at.
 */
export function timeline(signal, history, { name, isRelevant, card, ifEmpty, onChange }) {
  const { at, find, thread } = currentRoute().params;
  const storageKey = `scroll.${name}.${thread ?? ""}`;
  const [top, bottom, corner] = [h("div"), h("div", loading()), h("div")];
  const list = h("div.messages", { role: "log", "aria-label": "Messages" });
  const scroller = h("div.scroller", { tabindex: 0, onscroll }, top, list, bottom);
  const show = keyedList(list, (item) => (item.day ? h("div.day", item.day) : card(item)));
  const seenMessages = watchSeenMessages(signal, scroller, onChange);
  const goesToTarget = at && !isRevisit();
  let position = goesToTarget ? undefined : loadStored(storageKey); // undefined at the end
  let isOpen = false;
  let hasNewMessages = false;
  let lastTop = 0;

  const cardOf = (id) => list.querySelector(`[data-id="${CSS.escape(id)}"]`);
  const offsetOf = (node) =>
    node.getBoundingClientRect().top - scroller.getBoundingClientRect().top;

  function onscroll() {
    const { scrollHeight, scrollTop, clientHeight } = scroller;
    if (!isOpen || !clientHeight || scrollTop === lastTop) return;
    const isAtEnd = !history.hasNewer && scrollHeight - scrollTop - clientHeight < NEAR_PIXELS;
    // Scroll events arrive late, so content that has grown since must not count as scrolling up.
    if (isAtEnd) setPosition(undefined);
    else if (position || scrollTop < lastTop) savePosition();
    lastTop = scrollTop;
  }

  function savePosition() {
    const cards = [...list.querySelectorAll("[data-id]")];
    const first = cards.find((node) => offsetOf(node) + node.offsetHeight > 0);
    const { id, seq } = history.messages.find(({ id }) => id === first?.dataset.id) ?? {};
    if (id) setPosition({ id, seq, offset: offsetOf(first) });
  }

  function setPosition(next) {
    store(storageKey, (position = next));
    hasNewMessages &&= Boolean(position);
    const label = hasNewMessages ? "New messages" : "Newest messages";
    const isFar =
      hasNewMessages || history.hasNewer || scroller.scrollHeight > scroller.clientHeight;
    fill(corner, position && isFar && action("button.jump", toEnd, icon("down"), label));
  }

  function restorePosition() {
    const anchor = position && cardOf(position.id);
    if (anchor) scroller.scrollTop += offsetOf(anchor) - position.offset;
    else if (!position) scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
  }

  async function toEnd() {
    setPosition(undefined);
    restorePosition();
    if (!history.hasNewer) return;
    await history.open();
    setPosition(undefined);
    await draw();
  }

  async function draw() {
    const messages = await withThreads(history, thread);
    if (signal.aborted) return;
    onscroll();
    const markTarget = (one) => (one.id === at ? { ...one, isTarget: true, find } : one);
    show(withDayHeadings(messages.map(markTarget)));
    const loader = (label, load) => action("button.older", () => extend(load), label);
    fill(top, history.hasOlder && loader("Load older messages", () => history.loadOlder()));
    const newer = history.hasNewer && loader("Load newer messages", () => history.loadNewer());
    fill(bottom, newer, !messages.length && ifEmpty);
    restorePosition();
    setPosition(position);
    seenMessages.watch(list.querySelectorAll("[data-id]"));
    onChange?.();
  }

  async function extend(load) {
    savePosition();
    await load();
    await draw();
  }

  async function open() {
    await history.open(goesToTarget ? await messagePreview(at) : position);
    const wanted = goesToTarget ? at : position?.id;
    if (wanted && !history.messages.some(({ id }) => id === wanted)) {
      if (goesToTarget) scroller.before(h("p.missing-message", "That message is no longer here."));
      position = undefined;
      await history.open();
    }
    await draw();
    isOpen = !signal.aborted;
    const target = goesToTarget && cardOf(at);
    if (!target) return;
    const isTall = target.offsetHeight > scroller.clientHeight;
    const match = target.querySelector("mark");
    (match ?? target).scrollIntoView({ block: isTall && !match ? "start" : "center" });
    if (scroller.scrollTop !== lastTop || history.hasNewer) savePosition();
    lastTop = scroller.scrollTop;
  }

  async function refresh() {
    if (!isOpen) return open();
    const newest = history.messages.at(-1)?.id;
    await history.refresh(() => (onscroll(), !position));
    hasNewMessages ||= history.messages.at(-1)?.id !== newest;
    await draw();
  }

  // A pane loses its scroll position while it is hidden.
  const resizes = new ResizeObserver(() => isOpen && restorePosition());
  resizes.observe(scroller);
  signal.addEventListener("abort", () => {
    onscroll();
    resizes.disconnect();
  });
  // Expanding a long message fixes the position, so that a new message does not scroll it away.
  list.addEventListener("unfold", () => queueMicrotask(savePosition));
  follow(signal, refresh, isRelevant);
  return { element: h("div.timeline", scroller, corner), toEnd, seen: seenMessages.seen };
}

/** Track which messages have been on the screen long enough to count as seen. */
function watchSeenMessages(signal, root, onSeen) {
  const [seen, timers] = [new Set(), new WeakMap()];

  function see(node) {
    seen.add(node.dataset.id);
    observer.unobserve(node);
    if (!signal.aborted) onSeen?.();
  }

  function onCrossing({ target, isIntersecting }) {
    clearTimeout(timers.get(target));
    if (isIntersecting) timers.set(target, setTimeout(see, SEEN_AFTER_MS, target));
  }

  const frame = { root, rootMargin: "-24px 0px" };
  const observer = new IntersectionObserver((entries) => entries.forEach(onCrossing), frame);
  signal.addEventListener("abort", () => observer.disconnect());
  function watch(nodes) {
    for (const node of nodes) if (!seen.has(node.dataset.id)) observer.observe(node);
  }
  return { seen, watch };
}

function withDayHeadings(messages) {
  const days = new Set();
  return messages.flatMap((message) => {
    const day = dayOf(message.created_at);
    if (days.has(day)) return [message];
    days.add(day);
    return [{ id: day, day }, message];
  });
}
