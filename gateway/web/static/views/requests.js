// Open requests. The operator can answer those that are put to it.

import { fill, h, keyedList } from "../core/dom.js";
import { OPERATOR, fleet, follow, touchesSessions } from "../core/fleet.js";
import { call, write } from "../core/gateway.js";
import { partyHref } from "../core/routes.js";
import { composer } from "../parts/composer.js";
import { body } from "../parts/message.js";
import { age } from "../parts/time.js";
import { waitGraph } from "../parts/wait-graph.js";
import { action, empty, page, tag } from "../parts/widgets.js";

const EXCERPT_CHARACTERS = 200;
const NOTICES = {
  exited: "Its target has ended",
  killed: "Its target was killed",
  "failed-unreturned": "The run ended without an answer",
  deadlock: "Deadlock",
  "loop-guard": "Stopped by the loop guard",
  "awaiting-input": "Its target needs a person",
  "provider-error": "Its target's provider failed",
};

export function requests(signal) {
  const [picture, list] = [h("div"), h("div.stack")];
  const show = keyedList(list, card);
  function draw() {
    const isMine = ({ target_id }) => target_id === OPERATOR;
    // `blocked` is not shown, and a change of it must not redraw a half-written answer.
    const open = fleet.requests.map(({ blocked, ...request }) => request);
    show(open.sort((a, b) => isMine(b) - isMine(a)));
    const none = empty("requests", "No open requests", "Nobody is waiting for an answer.");
    fill(picture, open.length ? waitGraph(fleet.requests) : none);
  }
  follow(signal, draw, touchesSessions);
  const about = "Questions that have no answer yet";
  return page({ title: "Requests", about }, picture, list);
}

function card(request) {
  const party = (id, name) => h("a.sender", { href: partyHref(id) }, name);
  return h(
    "article.card.item",
    h(
      "header",
      party(request.asker_id, request.asker_name),
      h("span.place", "waits on"),
      party(request.target_id, request.target_name),
      request.notices.map((reason) => tag(NOTICES[reason] ?? reason, "danger")),
      age(request.created_at),
    ),
    question(request),
    request.target_id === OPERATOR && answerField(request),
  );
}

function question({ excerpt, message_id: id }) {
  if ([...excerpt].length < EXCERPT_CHARACTERS) return body(excerpt);
  async function showAll() {
    fill(shown, body((await call("msg.show", { id })).body, { isWhole: true }));
  }
  const shown = h("div", body(`${excerpt}…`), action("button.link", showAll, "Show all"));
  return shown;
}

function answerField({ id, asker_name }) {
  async function send(text, key) {
    await write("msg.respond", { request_id: id, body: text, key });
    return { note: "Answered." };
  }
  return composer({ id, label: `Answer ${asker_name}`, verb: "Answer", send });
}
