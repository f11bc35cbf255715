// The direct messages of one session, or of the operator, in both directions.

import { fill, h } from "../core/dom.js";
import { OPERATOR, fleet, follow } from "../core/fleet.js";
import { conversationHistory } from "../core/history.js";
import { currentRoute, partyHref } from "../core/routes.js";
import { markAll, markSeen } from "../components/controls.js";
import { counted } from "../components/format.js";
import { messageCard } from "../components/message.js";
import { noSuchSession, problemOf, sessionTabs, stateWithDot } from "../components/session.js";
import { threadBar } from "../components/threads.js";
import { timeline } from "../components/timeline.js";
import { empty, header } from "../components/widgets.js";
import { replyField } from "./reply.js";

export function operatorInbox(signal) {
  const ifEmpty = empty("inbox", "No direct messages", "Agents write to you as operator.");
  const { messages, markRead } = conversation(signal, OPERATOR, ifEmpty);
  const about = "To and from the operator";
  return [header({ title: "Inbox", about, actions: markRead }), threadBar(), messages.element];
}

export function sessionMessages(signal, id) {
  if (!fleet.sessions.has(id)) return noSuchSession();
  const { name } = fleet.sessions.get(id);
  const ifEmpty = empty("inbox", "No direct messages", `Write the first to ${name} below.`);
  const { messages, markRead } = conversation(signal, id, ifEmpty);
  const about = h("span");

  function describe() {
    const session = fleet.sessions.get(id);
    fill(about, session ? sessionDetails(session) : "This session has been deleted.");
  }

  // This button takes mail away from the agent, so it must look unlike the user's own.
  const agentControls =
    !fleet.isReadOnly && h("div.for-agent", h("span.owner-label", `For ${name}:`), markRead);
  const actions = [agentControls, sessionTabs(id)];
  follow(signal, describe, ({ sessions }) => sessions.includes(id));
  return [
    header({ title: name, about, section: "sessions", actions }),
    threadBar(),
    messages.element,
    replyField(signal, id, messages.toEnd),
  ];
}

function sessionDetails(session) {
  const details = [
    problemOf(session),
    session.title !== session.name && session.title,
    session.agent || session.mode,
    session.runs && counted(session.runs, "run"),
    session.cwd,
  ];
  return [stateWithDot(session), details.filter(Boolean).map((detail) => ` · ${detail}`)];
}

function conversation(signal, owner, ifEmpty) {
  const { thread } = currentRoute().params;
  const name = `inbox:${owner}`;
  const history = conversationHistory(owner, thread);
  const markRead = h("div");

  function onChange() {
    const received = history.messages.filter(({ direction }) => direction === "received");
    const loaded = received.filter(({ read }) => !read);
    const seen = loaded.filter(({ id }) => messages.seen.has(id));
    const counts = owner === OPERATOR ? fleet : fleet.sessions.get(owner);
    const unread = Math.max(counts?.unread ?? 0, loaded.length); // the count may be stale
    const reachesNewest = owner === OPERATOR && !thread && !history.hasNewer;
    const through = received.at(-1)?.seq;
    const marking = { topic: name, reader: owner, through, unread, seen };
    fill(markRead, reachesNewest && through ? markAll(marking) : markSeen(marking));
  }

  /** In other inboxes, only the read state of the owner's messages affects this view. */
  function isRelevant({ sessions, streams, senders = [], recounted = [] }) {
    if (owner !== OPERATOR && !fleet.sessions.has(owner)) return false;
    const wasRead = ({ read, stream }) => !read && recounted.includes(stream);
    const isNamed = sessions.includes(owner) || senders.includes(owner) || streams.includes(name);
    return isNamed || history.messages.some(wasRead);
  }

  const card = (message) => conversationCard(message, owner);
  const messages = timeline(signal, history, { name, isRelevant, card, ifEmpty, onChange });
  return { markRead, messages };
}

/** Return a card. The operator's threads open in the other party's view, which has a composer. */
function conversationCard(message, owner) {
  const isOwn = message.direction === "sent";
  const recipient = message.stream.slice("inbox:".length);
  const to = h("a", { href: partyHref(recipient) }, message.recipient_name);
  const other = isOwn ? recipient : message.sender_id;
  const home = `inbox:${owner === OPERATOR && fleet.sessions.has(other) ? other : owner}`;
  return messageCard(message, { isOwn, home, detail: isOwn && h("span.muted", "to ", to) });
}
