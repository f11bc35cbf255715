// Open requests: first those that are put to the user, and then everyone else's.

import { fill, h } from "../core/dom.js";
import { OPERATOR, fleet, follow, requestsInProject, touchesSessions } from "../core/fleet.js";
import { call } from "../core/gateway.js";
import { partyHref } from "../core/routes.js";
import { cardList, excerpt, itemCard } from "../components/cards.js";
import { cancelButton } from "../components/controls.js";
import { age } from "../components/format.js";
import { isQuestion, needCard, needItem } from "../components/need.js";
import { waitGraph } from "../components/wait-graph.js";
import { badge, empty, nameLink, page, tag } from "../components/widgets.js";

const NOTICES = {
  exited: "Its target has ended",
  killed: "Its target was killed",
  deleted: "Its target was deleted",
  "failed-unreturned": "The run ended without an answer",
  deadlock: "Deadlock",
  "loop-guard": "Stopped by the loop guard",
  "over-budget": "A budget holds its target back",
  "awaiting-input": "Its target needs a person",
  stalled: "Its target shows no sign of life",
  unreachable: "Its target is out of reach",
  "provider-error": "Its target's provider failed",
  "usage-limit": "Its target has reached a usage limit",
  "account-error": "Its target's account was refused",
  "agent-broken": "Its target's program is broken",
  "cannot-start": "Its target cannot be started",
};

/** Return the questions to the user, including dismissed ones, which still need an answer. */
export function questions() {
  return [...fleet.needs, ...fleet.dismissed].filter(isQuestion);
}

export function requests(signal) {
  const own = cardList(signal, "questions", needCard);
  const others = cardList(signal, "requests", card);
  const [ownHeading, picture] = [h("div"), h("div")];

  function draw() {
    const asked = questions();
    const ids = new Set(asked.map(({ request_id }) => request_id));
    const open = requestsInProject();
    const rest = open.filter(({ id }) => !ids.has(id));
    own.show(asked.map(needItem));
    others.show(rest.sort((a, b) => b.notices.length - a.notices.length).map(requestItem));
    fill(ownHeading, asked.length > 0 && h("h2", "For you ", badge(asked.length, "open")));
    const none = empty("requests", "No open requests", "Nobody is waiting for an answer.");
    const graph = open.length > 0 && [h("h2", "Who waits on whom"), waitGraph(open)];
    fill(picture, graph || (!ids.size && none));
  }

  follow(signal, draw, touchesSessions);
  return page(
    { title: "Requests", about: "Questions that have no answer yet" },
    h("div.stack", ownHeading, own.element, picture, others.element),
  );
}

function requestItem(request) {
  const side = (id, name) => ({ id, name, exists: id === OPERATOR || fleet.sessions.has(id) });
  const asker = side(request.asker_id, request.asker_name);
  return { ...request, asker, target: side(request.target_id, request.target_name) };
}

function card(request) {
  const { id, asker, target, notices, created_at } = request;
  const tags = notices.map((reason) => tag(NOTICES[reason] ?? reason, "danger"));
  return itemCard(request, {
    heading: [party(asker), h("span.muted", "waits on"), party(target), tags, age(created_at)],
    content: excerpt(id, request.excerpt, () => call("msg.show", { id: request.message_id })),
    buttons: notices.length > 0 && cancelButton(id, id),
  });
}

function party({ id, name, exists }) {
  return exists ? nameLink(name, partyHref(id)) : [nameLink(name), tag("Deleted")];
}
