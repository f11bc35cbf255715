import { fill, h } from "../core/dom.js";
import { OPERATOR, fleet } from "../core/fleet.js";
import { href } from "../core/routes.js";
import { icon } from "./icons.js";
import { clock } from "./time.js";
import { counted, tag } from "./widgets.js";

const PREVIEW_CHARACTERS = 1500;
const PREVIEW_LINES = 20;
const expanded = new Set(); // the ids of messages, whose cards are drawn anew when they change

/** `place` stands after the sender. Conversations add `direction` and `read` to a message. */
export function messageCard(message, { place, when = clock, isOwn = false, marked } = {}) {
  const kind = message.system ? "automated" : isOwn ? "own" : "";
  return h(
    `article.message.${kind}`,
    h(
      "header",
      message.system && icon("automated"),
      sender(message),
      message.system && tag("Automated"),
      place,
      when(message.created_at),
    ),
    body(message.body, { marked, id: message.id }),
    h("footer", tags(message)),
  );
}

export const streamCard = (message) => messageCard(message, { isOwn: !message.sender_name });

function sender(message) {
  const { sender_id: id, sender_name: name, system } = message;
  if (system || !fleet.sessions.has(id)) return h("strong.sender", name || OPERATOR);
  return h("a.sender", { href: href("sessions", id) }, name);
}

function tags(message) {
  return [
    message.kind === "request" && requestTag(message.request_status),
    message.kind === "answer" && tag("Answer", "good"),
    message.no_reply && !message.system && tag("No reply expected"),
    message.thread_id && tag(`Thread ${message.thread_id.replace(/^msg_0*/, "")}`),
    message.reply_to && tag(`Reply to ${message.reply_to}`),
    message.read === false && tag("Unread", "accent"),
    awaitsTheOperator(message) && h("a", { href: href("requests") }, "Answer it"),
  ];
}

function awaitsTheOperator({ kind, request_status, stream }) {
  return kind === "request" && request_status === "pending" && stream === `inbox:${OPERATOR}`;
}

function requestTag(status) {
  return tag(status ? `Request, ${status}` : "Request", status === "pending" ? "warning" : "");
}

/** A long text shows its start until the reader asks for the rest. */
export function body(text, { marked = withCode, id, isWhole = expanded.has(id) } = {}) {
  const lines = text.slice(0, PREVIEW_CHARACTERS).split("\n", PREVIEW_LINES);
  const start = lines.join("\n").replace(/\p{Surrogate}$/u, "");
  const whole = text.trimEnd();
  if (isWhole || start.length >= whole.length) return h("div.body", marked(whole));
  function onclick() {
    if (id) expanded.add(id);
    fill(shown, marked(whole));
  }
  const label = `Show all ${counted(text.length, "character")}`;
  const expand = h("button.link", { type: "button", onclick }, label);
  const shown = h("div.body", marked(start), "…\n", expand);
  return shown;
}

/** Sets what is between backticks in a fixed-width font. Every character stays. */
function withCode(text) {
  const parts = text.split(/(```[^]*?```|`[^`\n]+`)/);
  return parts.map((part, index) => (index % 2 ? h("code", part) : part));
}
