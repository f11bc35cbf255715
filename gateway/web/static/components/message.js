// The card that shows one message.

import { h } from "../core/dom.js";
import { OPERATOR, fleet } from "../core/fleet.js";
import { href, messageHref, streamHref } from "../core/routes.js";
import { body, verbatim } from "./body.js";
import { clock } from "./format.js";
import { icon } from "./icons.js";
import { threadOf } from "./threads.js";
import { nameLink, tag } from "./widgets.js";

/** Return whether a message is an approval, the only kind of request that expects no reply. */
export const isApproval = ({ kind, no_reply }) => kind === "request" && Boolean(no_reply);

/**
 * Return a message's card. `detail` follows the sender, and `home` is the stream in which its
 * thread opens. Conversations add `direction` and `read` to a message, and timelines its thread.
 */
export function messageCard(message, { detail, isOwn = false, home = message.stream } = {}) {
  const { id, system, isTarget, find } = message;
  const kind = system ? "automated" : isOwn ? "own" : "";
  const footer = () => [tags(message), nextStep(message, home)];
  const options = { id, find, footer, isPlain: system, isWhole: isTarget || undefined };
  return h(
    `article.message.${kind}`,
    { "data-id": id, "aria-current": isTarget && "true" },
    messageHeader(message, detail, clock),
    origin(message, home),
    isApproval(message)
      ? [verbatim(callToApprove(message)), h("footer", footer())]
      : body(message.body, options),
    message.meta && meta(message.meta),
  );
}

/** Return an approval's body without its closing commands, for which the page has buttons. */
function callToApprove({ body, request_id: id }) {
  const commands = `\nAllow this one call: moot approve ${id}\nRefuse it: moot deny ${id} [WHY]`;
  return body.endsWith(commands) ? body.slice(0, -commands.length) : body;
}

export const streamCard = (message) => messageCard(message, { isOwn: !message.sender_name });

export function messageHeader(message, detail, when, to = messageHref(message)) {
  const { sender_id: id, sender_name: name, system } = message;
  const address = { href: to, "aria-label": "Link to this message" };
  return h(
    "header",
    system && icon("automated"),
    nameLink(name || OPERATOR, !system && fleet.sessions.has(id) && href("sessions", id)),
    system && tag("Automated"),
    detail,
    h("a.address", address, when(message.created_at)),
  );
}

/** Return a link to the message or the thread that a message replies to. */
function origin({ thread_id: thread, parent, isInThread }, home) {
  if (isInThread || !(thread || parent)) return undefined;
  const to = streamHref(home, thread ? { thread } : { at: parent.id });
  const name = thread.startsWith("msg_") ? "A message that is no longer here" : `Thread ${thread}`;
  return h("a.origin", { href: to }, parent?.quote ?? name);
}

function tags(message) {
  const { kind, reply_to: topic } = message;
  return [
    kind === "request" && requestTag(message),
    kind === "answer" && (message.failed ? tag("Failed", "danger") : tag("Answer", "good")),
    message.no_reply && !message.system && !isApproval(message) && tag("No reply expected"),
    topic && h("a.tag", { href: streamHref(topic) }, `Replies go to ${topic}`),
    message.read === false && tag("Unread", "accent"),
  ];
}

function requestTag(message) {
  const { request_status: status } = message;
  const words = [isApproval(message) ? "Approval" : "Request", status].filter(Boolean);
  return tag(words.join(", "), status === "pending" ? "warning" : "");
}

/** Return the link that answers a request, or that opens a message's thread. */
function nextStep(message, home) {
  const { id, kind, request_status, stream, sender_id, replies } = message;
  const link = (to, label) => h("a.step", { href: to }, label);
  const isOpen = kind === "request" && request_status === "pending";
  if (isOpen && stream === `inbox:${OPERATOR}` && !fleet.isReadOnly) {
    if (isApproval(message)) return link(href("requests"), "Approve or deny");
    return link(href("sessions", sender_id, { at: id }), "Answer it");
  }
  const isRepliable = !message.system && !message.no_reply && !fleet.isReadOnly;
  const label = replies || (isRepliable && !message.isInThread && "Reply");
  return label && link(streamHref(home, { thread: threadOf(message) }), label);
}

function meta(pairs) {
  const entries = Object.entries(pairs).map(([key, value]) => [h("dt", key), h("dd", value)]);
  return h("details.meta", h("summary", "Meta"), h("dl", entries));
}
