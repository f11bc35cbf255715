// Open requests: first those that are put to the person, and then everyone else's.

import { fill, h } from "../core/dom.js";
import { OPERATOR, fleet, follow, requestsInProject, touchesSessions } from "../core/fleet.js";
import { call } from "../core/gateway.js";
import { partyHref } from "../core/routes.js";
import { cardList, closeButton } from "../components/cards.js";
import { outcomeLine } from "../components/actions.js";
import { excerpt } from "../components/excerpt.js";
import { isQuestion, needCard, needItem } from "../components/need.js";
import { cancelButton } from "../components/controls.js";
import { age } from "../components/time.js";
import { waitGraph } from "../components/wait-graph.js";
import { badge, empty, page, tag } from "../components/widgets.js";

const NOTICES = {
  exited: "Its target has ended",
  killed: "Its target was killed",
  deleted: "Its target was deleted",
  "failed-unreturned": "The run ended without an answer",
  deadlock: "Deadlock",
  "loop-guard": "Stopped by the loop guard",
  "over-budget": "Its target's budget is spent",
  "awaiting-input": "Its target needs a person",
  stalled: "Its target shows no sign of life",
  unreachable: "Its target is out of reach",
  "provider-error": "Its target's provider failed",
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
    fill(
      picture,
      open.length ? [h("h2", "Who waits on whom"), waitGraph(open)] : !ids.size && none,
    );
  }

  follow(signal, draw, touchesSessions);
  return page(
    { title: "Requests", about: "Questions that have no answer yet" },
    h("div.stack", ownHeading, own.element, picture, others.element),
  );
}

function requestItem(request) {
  const side = (id, name) => ({ id, name, exists: id === OPERATOR || fleet.sessions.has(id) });
  return {
    ...request,
    asker: side(request.asker_id, request.asker_name),
    target: side(request.target_id, request.target_name),
  };
}

function card(request) {
  const { id, asker, target, isGone, notices } = request;
  return h(
    `article.card.item.${isGone ? "gone" : ""}`,
    h(
      "header",
      party(asker),
      h("span.muted", "waits on"),
      party(target),
      notices.map((reason) => tag(NOTICES[reason] ?? reason, "danger")),
      age(request.created_at),
    ),
    excerpt(id, request.excerpt, () => call("msg.show", { id: request.message_id })),
    h(
      "footer.controls",
      !isGone && notices.length > 0 && cancelButton(id, id),
      outcomeLine(id),
      isGone && closeButton(request),
    ),
  );
}

function party({ id, name, exists }) {
  if (exists) return h("a.sender", { href: partyHref(id) }, name);
  return [h("strong.sender", name), tag("Deleted")];
}
