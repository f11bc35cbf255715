// The direct messages of one session, or of the operator, in both directions.

import { fill, h } from "../core/dom.js";
import { OPERATOR, fleet, follow, touchesMail, touchesSessions } from "../core/fleet.js";
import { write } from "../core/gateway.js";
import { conversationHistory } from "../core/history.js";
import { partyHref } from "../core/routes.js";
import { composer } from "../parts/composer.js";
import { icon } from "../parts/icons.js";
import { messageCard } from "../parts/message.js";
import { dot, stateLabel, toneOf, troubleOf } from "../parts/states.js";
import { timeline } from "../parts/timeline.js";
import { action, counted, empty, header, page } from "../parts/widgets.js";

const DELIVERIES = {
  pager: "Sent. It was listening.",
  terminal: "Sent. It gets a hint in its terminal.",
  wake: "Sent. It is being woken.",
  "next-read": "Sent. It will see this when it next reads its Page.",
  revive: "Sent. It is being revived.",
};

export function operatorInbox(signal) {
  const ifEmpty = empty("inbox", "No direct messages", "Agents write to you as operator.");
  const { messages, markRead } = conversation(signal, OPERATOR, ifEmpty);
  const about = "To and from the operator. Choose a name to reply.";
  return [header({ title: "Inbox", about, actions: markRead }), messages.element];
}

export function sessionMessages(signal, id) {
  if (!fleet.sessions.has(id)) return noSuchSession();
  const { name } = fleet.sessions.get(id);
  const ifEmpty = empty("inbox", "No direct messages", `Write the first to ${name} below.`);
  const { messages, markRead } = conversation(signal, id, ifEmpty);
  const about = h("span");
  const revive = h("input", { type: "checkbox" });
  const offer = h("label.offer", revive, "It has ended. Revive it with this message.");

  function describe() {
    const session = fleet.sessions.get(id);
    fill(about, session ? facts(session) : "This session has been deleted.");
    offer.hidden = !(session?.state === "ended" && session.mode === "headless");
    revive.checked &&= !offer.hidden;
  }

  async function send(body, key) {
    const { delivery } = await write("msg.send", { to: id, body, key, revive: revive.checked });
    messages.toEnd();
    return { note: DELIVERIES[delivery.path] ?? "Stored.", warning: delivery.warning };
  }

  // It takes the mail away from the agent, so it must not pass for the button of one's own inbox.
  const actions = [h("span.whose", `For ${name}:`), markRead];
  follow(signal, describe, touchesSessions);
  return [
    header({ title: name, about, section: "sessions", actions }),
    messages.element,
    offer,
    composer({ id: `inbox:${id}`, label: `Message ${name}`, send }),
  ];
}

function noSuchSession() {
  const heading = { title: "Session", section: "sessions" };
  return page(heading, empty("sessions", "There is no such session", "It may have been deleted."));
}

function facts(session) {
  const details = [
    troubleOf(session),
    session.title !== session.name && session.title,
    session.agent || session.mode,
    session.runs && counted(session.runs, "run"),
    session.cwd,
  ];
  const tone = toneOf(session);
  const state = h(`span.state.${tone}`, stateLabel(session));
  return [dot(tone), state, details.filter(Boolean).map((detail) => ` · ${detail}`)];
}

function conversation(signal, owner, ifEmpty) {
  let through = 0;
  const ack = () => write("msg.ack", { topic: `inbox:${owner}`, reader: owner, through });
  const markRead = action("button", ack, icon("check"), "Mark as read");
  markRead.disabled = true;

  function onDraw(shown) {
    const received = shown.filter(({ direction }) => direction === "received");
    const { unread = 0 } = owner === OPERATOR ? fleet : (fleet.sessions.get(owner) ?? {});
    through = received.at(-1)?.seq ?? 0;
    markRead.disabled = !(through && unread);
  }

  const matters = (changes) =>
    (owner === OPERATOR || fleet.sessions.has(owner)) &&
    (touchesMail(changes) || changes.sessions.includes(owner));
  const history = conversationHistory(owner);
  return { markRead, messages: timeline(signal, history, { matters, card, ifEmpty, onDraw }) };
}

function card(message) {
  const isOwn = message.direction === "sent";
  const to = partyHref(message.stream.slice("inbox:".length));
  const place = isOwn && h("span.place", "to ", h("a", { href: to }, message.recipient_name));
  return messageCard(message, { isOwn, place });
}
