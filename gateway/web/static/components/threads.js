// Links replies to the messages that they answer.

import { h } from "../core/dom.js";
import { OPERATOR } from "../core/fleet.js";
import { messagePreview } from "../core/history.js";
import { currentRoute, href } from "../core/routes.js";
import { icon } from "./icons.js";

const QUOTED_CHARACTERS = 120;

export const threadOf = (message) => message.thread_id || message.id;

/** Return the start of a text on one line, without the most common Markdown marks. */
export function oneLineSummary(text) {
  const line = text.slice(0, QUOTED_CHARACTERS).replace(/\p{Surrogate}$/u, "");
  const words = line.replace(/^#+ |\*\*\b|\b\*\*|`/gm, "").replace(/\s+/g, " ");
  return words.trim() + (text.length > QUOTED_CHARACTERS ? "…" : "");
}

/** Return a history's messages, each with the `parent` that it answers and its `replies`. */
export async function withThreads(history, openThread) {
  const { messages, hasNewer } = history;
  if (openThread) return messages.map((message) => ({ ...message, isInThread: true }));
  const threads = Map.groupBy(messages, ({ thread_id }) => thread_id);
  const known = new Map(messages.map((message) => [message.id, message]));
  const missing = [...threads.keys()].filter((id) => !known.has(id));
  await Promise.all(missing.map(async (id) => known.set(id, await messagePreview(id))));
  for (const one of messages) if (one.kind === "request") known.set(one.request_id, one);
  return messages.map((message) => {
    const question = message.kind === "answer" && known.get(message.request_id);
    const parent = question || known.get(message.thread_id);
    const count = threads.get(message.id)?.length;
    return {
      ...message,
      parent: parent && { id: parent.id, quote: quoteOf(parent) },
      replies: count && `${count}${hasNewer ? "+" : ""} ${count > 1 ? "replies" : "reply"}`,
    };
  });
}

const quoteOf = ({ sender_name, body }) => `${sender_name || OPERATOR}: ${oneLineSummary(body)}`;

/** Return the bar that says that only one thread is shown, with a link to its start. */
export function threadBar() {
  const { section, name, params } = currentRoute();
  if (!params.thread) return undefined;
  const isNamed = !params.thread.startsWith("msg_");
  const all = href(section, name, { at: !isNamed && params.thread });
  return h(
    "div.thread-bar",
    h("strong", "Thread", isNamed && ` ${params.thread}`),
    h("a", { href: all }, icon("back"), "All messages"),
  );
}
