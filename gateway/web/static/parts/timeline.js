// Messages in order. It stays at the newest, unless the reader has scrolled away from it.

import { fill, h, keyedList } from "../core/dom.js";
import { follow } from "../core/fleet.js";
import { icon } from "./icons.js";
import { dayOf } from "./time.js";
import { action } from "./widgets.js";

const NEAR_PIXELS = 60;

/** `onDraw` is told each time that the messages on the page have changed. */
export function timeline(signal, history, { matters, card, ifEmpty, onDraw }) {
  const older = action("button.older", loadOlder, "Load older messages");
  const list = h("div.messages", { role: "log", "aria-label": "Messages" });
  const blank = h("div");
  const scroller = h("div.scroller", { tabindex: 0, onscroll }, older, list, blank);
  const jump = h("button.jump", { type: "button", onclick: toEnd }, icon("down"), "New messages");
  const show = keyedList(list, (item) => (item.day ? h("div.day", item.day) : card(item)));
  let isAtEnd = true;
  let lastTop = 0;
  older.hidden = jump.hidden = true;

  function onscroll() {
    const { scrollHeight, scrollTop, clientHeight } = scroller;
    // The event comes late, so content that has grown since must not pass for scrolling up.
    if (scrollHeight - scrollTop - clientHeight < NEAR_PIXELS) isAtEnd = jump.hidden = true;
    else if (scrollTop < lastTop) isAtEnd = false;
    lastTop = scrollTop;
  }

  function toEnd() {
    isAtEnd = jump.hidden = true;
    scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
  }

  function draw() {
    show(withDays(history.messages));
    older.hidden = !history.hasOlder;
    fill(blank, !history.messages.length && ifEmpty);
    onDraw?.(history.messages);
  }

  async function loadOlder() {
    await history.loadOlder();
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    draw();
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
    isAtEnd = false;
  }

  async function refresh() {
    const newest = history.messages.at(-1)?.id;
    await history.refresh();
    onscroll();
    if (isAtEnd) history.forgetOldest();
    draw();
    if (isAtEnd) toEnd();
    else if (history.messages.at(-1)?.id !== newest) jump.hidden = false;
  }

  const resizes = new ResizeObserver(() => isAtEnd && toEnd());
  resizes.observe(scroller);
  signal.addEventListener("abort", () => resizes.disconnect());
  follow(signal, refresh, matters);
  return { element: h("div.timeline", scroller, jump), toEnd };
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
