// Messages in order. It stays at the newest, unless the reader has moved away from it.

import { fill, h, keyedList } from "../core/dom.js";
import { follow } from "../core/fleet.js";
import { headOf } from "../core/history.js";
import { recall, remember } from "../core/memory.js";
import { currentRoute, isRevisit } from "../core/routes.js";
import { icon } from "./icons.js";
import { withThreads } from "./threads.js";
import { dayOf } from "./time.js";
import { action, loading } from "./widgets.js";

const NEAR_PIXELS = 60;
const GLANCE_MS = 300;

/**
 * `name` is what its place is remembered by. `onChange` is told when the messages have changed, or
 * the ids of those that the reader has `seen`. The address may name a message to open it `at`.
 */
export function timeline(signal, history, { name, matters, card, ifEmpty, onChange }) {
  const { at, find, thread } = currentRoute().params;
  const slot = `place.${name}.${thread ?? ""}`;
  const [top, bottom, corner] = [h("div"), h("div", loading()), h("div")];
  const list = h("div.messages", { role: "log", "aria-label": "Messages" });
  const scroller = h("div.scroller", { tabindex: 0, onscroll }, top, list, bottom);
  const show = keyedList(list, (item) => (item.day ? h("div.day", item.day) : card(item)));
  const glances = watchGlances(signal, scroller, onChange);
  const goesToTarget = at && !isRevisit();
  let place = goesToTarget ? undefined : recall(slot); // a message and its offset; none at the end
  let isOpen = false;
  let hasNews = false;
  let lastTop = 0;

  const cardOf = (id) => list.querySelector(`[data-id="${CSS.escape(id)}"]`);
  const offsetOf = (node) =>
    node.getBoundingClientRect().top - scroller.getBoundingClientRect().top;

  function onscroll() {
    const { scrollHeight, scrollTop, clientHeight } = scroller;
    if (!isOpen || !clientHeight || scrollTop === lastTop) return;
    const isAtEnd = !history.hasNewer && scrollHeight - scrollTop - clientHeight < NEAR_PIXELS;
    // The event comes late, so content that has grown since must not pass for scrolling up.
    if (isAtEnd) setPlace(undefined);
    else if (place || scrollTop < lastTop) notePlace();
    lastTop = scrollTop;
  }

  function notePlace() {
    const cards = [...list.querySelectorAll("[data-id]")];
    const first = cards.find((node) => offsetOf(node) + node.offsetHeight > 0);
    const { id, seq } = history.messages.find(({ id }) => id === first?.dataset.id) ?? {};
    if (id) setPlace({ id, seq, offset: offsetOf(first) });
  }

  function setPlace(next) {
    remember(slot, (place = next));
    hasNews &&= Boolean(place);
    const label = hasNews ? "New messages" : "Newest messages";
    const isFar = hasNews || history.hasNewer || scroller.scrollHeight > scroller.clientHeight;
    fill(corner, place && isFar && action("button.jump", toEnd, icon("down"), label));
  }

  function returnToPlace() {
    const anchor = place && cardOf(place.id);
    if (anchor) scroller.scrollTop += offsetOf(anchor) - place.offset;
    else if (!place) scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
  }

  async function toEnd() {
    setPlace(undefined);
    returnToPlace();
    if (!history.hasNewer) return;
    await history.open();
    setPlace(undefined);
    await draw();
  }

  async function draw() {
    const messages = await withThreads(history, thread);
    if (signal.aborted) return;
    onscroll();
    show(withDays(messages.map((one) => (one.id === at ? { ...one, isTarget: true, find } : one))));
    const pager = (label, load) => action("button.older", () => extend(load), label);
    fill(top, history.hasOlder && pager("Load older messages", () => history.loadOlder()));
    fill(
      bottom,
      history.hasNewer && pager("Load newer messages", () => history.loadNewer()),
      !messages.length && ifEmpty,
    );
    returnToPlace();
    setPlace(place);
    glances.watch(list.querySelectorAll("[data-id]"));
    onChange?.();
  }

  async function extend(load) {
    notePlace();
    await load();
    await draw();
  }

  async function open() {
    await history.open(goesToTarget ? await headOf(at) : place);
    const wanted = goesToTarget ? at : place?.id;
    if (wanted && !history.messages.some(({ id }) => id === wanted)) {
      if (goesToTarget) scroller.before(h("p.lost", "That message is no longer here."));
      place = undefined;
      await history.open();
    }
    await draw();
    isOpen = !signal.aborted;
    const target = goesToTarget && cardOf(at);
    if (!target) return;
    const isTall = target.offsetHeight > scroller.clientHeight;
    const match = target.querySelector("mark");
    (match ?? target).scrollIntoView({ block: isTall && !match ? "start" : "center" });
    if (scroller.scrollTop !== lastTop || history.hasNewer) notePlace();
    lastTop = scroller.scrollTop;
  }

  async function refresh() {
    if (!isOpen) return open();
    const newest = history.messages.at(-1)?.id;
    await history.refresh(() => (onscroll(), !place));
    hasNews ||= history.messages.at(-1)?.id !== newest;
    await draw();
  }

  // A pane forgets how far it was scrolled while it is hidden.
  const resizes = new ResizeObserver(() => isOpen && returnToPlace());
  resizes.observe(scroller);
  signal.addEventListener("abort", () => {
    onscroll();
    resizes.disconnect();
  });
  // Whoever opens a long message wants to read it, not to be taken past it by the next.
  list.addEventListener("unfold", () => queueMicrotask(notePlace));
  follow(signal, refresh, matters);
  return { element: h("div.timeline", scroller, corner), toEnd, seen: glances.seen };
}

/** A message counts as seen once it has been on the screen for a moment. */
function watchGlances(signal, root, onSeen) {
  const [seen, timers] = [new Set(), new WeakMap()];

  function see(node) {
    seen.add(node.dataset.id);
    observer.unobserve(node);
    if (!signal.aborted) onSeen?.();
  }

  function onCrossing({ target, isIntersecting }) {
    clearTimeout(timers.get(target));
    if (isIntersecting) timers.set(target, setTimeout(see, GLANCE_MS, target));
  }

  const frame = { root, rootMargin: "-24px 0px" };
  const observer = new IntersectionObserver((entries) => entries.forEach(onCrossing), frame);
  signal.addEventListener("abort", () => observer.disconnect());
  function watch(nodes) {
    for (const node of nodes) if (!seen.has(node.dataset.id)) observer.observe(node);
  }
  return { seen, watch };
}

function withDays(messages) {
  const days = new Set();
  return messages.flatMap((message) => {
    const day = dayOf(message.created_at);
    if (days.has(day)) return [message];
    days.add(day);
    return [{ id: day, day }, message];
  });
}
