// The composer under a conversation. While the session waits for an answer, it sends that answer.

import { fill, h } from "../core/dom.js";
import { OPERATOR, fleet, follow, touchesSessions } from "../core/fleet.js";
import { messagePreview } from "../core/history.js";
import { drafts, outcomeOf, textOf, unsentOf } from "../core/outbox.js";
import { currentRoute } from "../core/routes.js";
import { loadStored, store } from "../core/storage.js";
import { composer } from "../components/composer.js";
import { isApproval } from "../components/message.js";
import { oneLineSummary, threadOf } from "../components/threads.js";

const CLOSED = "That question is no longer open. To send your text, choose another way above.";

export function replyField(signal, id, onSend) {
  const { name } = fleet.sessions.get(id);
  const { at, thread } = currentRoute().params;
  const draft = `inbox:${id}${thread ? ` ${thread}` : ""}`;
  const element = h("div.reply");
  let questions = [];
  let target = loadStored(`target.${draft}`); // the question that the text answers, if any
  let isChosen = false;
  let revives = false;

  async function refresh() {
    const isToOperator = ({ asker_id, target_id }) => asker_id === id && target_id === OPERATOR;
    const asked = await Promise.all(
      fleet.requests.filter(isToOperator).map(({ message_id }) => messagePreview(message_id)),
    );
    questions = asked
      .filter((one) => one && !isApproval(one) && (!thread || threadOf(one) === thread))
      .map((one) => ({ id: one.request_id, message: one.id, quote: oneLineSummary(one.body) }));
    draw();
  }

  /** Choose what the text answers. Once there is text, only the user changes that. */
  function chooseTarget() {
    const { outgoing, result } = outcomeOf(draft) ?? {};
    const answered = result && outgoing.params.request_id;
    questions = questions.filter((one) => one.id !== answered);
    if (target && target.id === answered) target = undefined;
    const isWriting = textOf(draft) || unsentOf(draft).length;
    if (!isWriting && !(isChosen && (!target || isOpen(target)))) {
      target = questions.find(({ message }) => message === at) ?? questions.at(-1);
    }
    store(`target.${draft}`, target);
  }

  const isOpen = (question) => questions.some((one) => one.id === question.id);

  function draw() {
    if (signal.aborted || fleet.isReadOnly) return;
    chooseTarget();
    const session = fleet.sessions.get(id);
    const mayRevive = !target && session?.state === "ended" && session.mode === "headless";
    revives &&= mayRevive;
    fill(
      element,
      (target || questions.length > 0) && chooser(),
      mayRevive && reviveOption(),
      composer({ id: draft, onSend, ...(target ? answer(target) : message()) }),
    );
  }

  const answer = (question) => ({
    label: `Answer ${name}`,
    verb: "Answer",
    call: (body) => ["msg.respond", { request_id: question.id, body }],
    closed: !isOpen(question) && CLOSED,
  });

  const message = () => ({
    label: thread ? `Reply to ${name} in this thread` : `Message ${name}`,
    call: (body) => ["msg.send", { to: id, body, thread_id: thread, revive: revives }],
  });

  function chooser() {
    const choices = target && !isOpen(target) ? [target, ...questions] : questions;
    function onchange({ currentTarget: { value } }) {
      [target, isChosen] = [choices.find((one) => one.id === value), true];
      draw();
    }
    const option = (value, label) =>
      h("option", { value, key: value, selected: value === (target?.id ?? "") }, label);
    const select = h(
      "select",
      { "aria-label": "Send as", onchange },
      choices.map((one) => option(one.id, `The answer to “${one.quote}”`)),
      option("", questions.length ? `A message. ${name} goes on waiting` : "A message"),
    );
    return h("label.send-option", { key: "target" }, h("span", "Send as"), select);
  }

  function reviveOption() {
    const onchange = ({ currentTarget }) => (revives = currentTarget.checked);
    const box = h("input", { type: "checkbox", onchange });
    return h("label.send-option", box, "It has ended. Revive it with this message.");
  }

  drafts.addEventListener("change", ({ detail }) => detail === draft && draw(), { signal });
  follow(signal, refresh, touchesSessions);
  return element;
}
