// One entry of what needs the person, with the controls that deal with it.

import { h } from "../core/dom.js";
import { OPERATOR, fleet, sessionNamed } from "../core/fleet.js";
import { call } from "../core/gateway.js";
import { isInUse } from "../core/outbox.js";
import { href } from "../core/routes.js";
import { body, exact } from "./body.js";
import { closeButton } from "./cards.js";
import { composer } from "./composer.js";
import { deed, fetched, opener, outcomeLine, stateOf } from "./deeds.js";
import { excerpt, mayBeCut } from "./excerpt.js";
import { jailedNotice } from "./jailed.js";
import { inPageTerms } from "./outcomes.js";
import {
  budgetField,
  cancelButton,
  interruptField,
  resumeButton,
  resumeQueueButton,
  retryButton,
  stopButton,
} from "./remedies.js";
import { age } from "./time.js";
import { loading, tag } from "./widgets.js";

const GONE = "It no longer needs you, so this cannot be sent.";

// Each gives the `content` that it shows instead of the cause, its `buttons`, and a `field`.
const KINDS = {
  approval: ["Approval", approval],
  question: ["Question", question],
  "needs-input": ["Needs input", inATerminal],
  stalled: ["Stalled", stalled],
  "cannot-start": ["Cannot start", inATerminal],
  "provider-error": ["Provider error", resumable],
  "host-away": ["Host away", hostAway],
  unreachable: ["Unreachable", inATerminal],
  "over-budget": ["Over budget", overBudget],
  "stuck-queue": ["Stuck queue", stuckQueue],
  "failed-task": ["Failed task", failedTask],
  crashed: ["Crashed", resumable],
  "stuck-wait": ["Stuck", stuckWait],
  jailed: ["Jailed", (need) => jailedNotice(need.id, need.jailed_id, need.session, need.text)],
};

export const isAQuestion = ({ kind }) => kind === "approval" || kind === "question";

/** Makes an entry into an item of a `cardList`, with all that its card shows. */
export function needItem({ age, ...need }) {
  const request = isAQuestion(need) && fleet.requests.find(({ id }) => id === need.request_id);
  return {
    ...need,
    draft: isAQuestion(need) ? need.request_id : need.id,
    party: partyNamed(need.session),
    toResume: partyNamed(need.to_resume),
    message_id: request?.message_id,
    isPaused: fleet.queues.find(({ name }) => name === need.queue)?.paused,
  };
}

/** Only what a card depends on, so that no other change of the session redraws it. */
function partyNamed(name) {
  const { id, mode, state, over_budget, budget } = sessionNamed(name) ?? {};
  return id && { id, name, mode, state, over_budget, budget };
}

export function needCard(need) {
  const { id, kind, isGone, isDismissed, isWanted } = need;
  const [label, partsOf] = KINDS[kind] ?? [kind.replaceAll("-", " "), inATerminal];
  const { content = cause(need), buttons, field } = partsOf(need);
  const done = isAQuestion(need) ? "Dismissed. It is still open under Requests." : "Dismissed.";
  const dismiss = deed(id, "Dismiss", ["status.dismiss", { ids: [id] }], { done, look: "quiet" });
  const tone = isGone
    ? ""
    : isAQuestion(need)
      ? "accent"
      : kind === "jailed"
        ? "warning"
        : "danger";
  const heading = h(
    "span.subject",
    tag(label, tone),
    subjects(need),
    isDismissed && tag("Dismissed"),
  );
  return h(
    `article.card.item.${isGone ? "gone" : ""}`,
    { "aria-current": isWanted && "true" },
    h("header", heading, age(need.since), isGone ? closeButton(need) : !isDismissed && dismiss),
    content,
    (!isGone || isInUse(need.draft)) && field,
    h("footer.controls", !isGone && buttons, outcomeLine(id)),
  );
}

function subjects({ kind, session, party, queue }) {
  const params = { tab: !isAQuestion({ kind }) && kind !== "jailed" && "output" };
  const link = party && h("a.sender", { href: href("sessions", party.id, params) }, session);
  return [
    kind === "jailed" && h("span.place", "for"),
    link ?? (session && h("strong.sender", session === OPERATOR ? "You" : session)),
    queue && h("span.place", "queue ", h("a", { href: href("queues", queue) }, queue)),
  ];
}

function cause({ cause }) {
  const sentence = inPageTerms(cause).replace(
    /^(its?|the|gets|waits|works|does|cannot)\b/,
    capitalised,
  );
  return h("p.cause", sentence);
}

const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

/** Nothing can be approved until the whole call is on the page. */
function approval({ id, request_id, draft, isGone }) {
  const whole = fetched(id, () => pendingApproval(request_id));
  const deny = (reason) => ["approval.deny", { request_id, reason }];
  const [approved, done] = [{ done: "Approved.", look: "primary" }, "Denied."];
  const reason = { id: draft, label: "Why not", verb: "Deny", call: deny, done };
  const isExplained = stateOf(id).isOpen || isInUse(draft);
  return {
    content: whole ? h("blockquote.source", exact(whole.text)) : isGone ? null : loading(),
    buttons: [
      whole && deed(id, "Approve", ["approval.approve", { request_id }], approved),
      !isExplained && [deed(id, "Deny", deny(""), { done }), opener(id, "Say why not…")],
    ],
    field: isExplained && composer({ ...reason, closed: isGone && GONE }),
  };
}

let pendingApprovals; // the cards that are drawn together share one listing

async function pendingApproval(id) {
  pendingApprovals ??= Promise.resolve().then(listApprovals);
  return (await pendingApprovals).find(({ request_id }) => request_id === id);
}

async function listApprovals() {
  pendingApprovals = undefined;
  const all = [];
  for (let page = { cursor: "" }; page.cursor !== undefined; all.push(...page.approvals)) {
    page = await call("approval.list", { cursor: page.cursor });
  }
  return all;
}

function question({ id, session, text = "", request_id, message_id, draft, isGone }) {
  const isCut = message_id && mayBeCut(text);
  const whole = isCut && fetched(id, () => call("msg.show", { id: message_id }));
  const answer = (body) => ["msg.respond", { request_id, body }];
  const closed = isGone && "The question is closed, so this cannot be sent.";
  return {
    content: whole ? body(whole.body, { id: message_id }) : body(isCut ? `${text}…` : text),
    field: composer({
      id: draft,
      label: `Answer ${session}`,
      verb: "Answer",
      call: answer,
      closed,
    }),
  };
}

/** What no control of the page can mend. */
function inATerminal(need) {
  const hint = h("p.hint", "In a terminal: ", h("code", need.command));
  return { content: [cause(need), !need.isGone && hint] };
}

function hostAway() {
  return { buttons: h("a.button", { href: href("hosts") }, "Show the hosts") };
}

function stalled(need) {
  const { id, party, draft, isGone } = need;
  if (!party || party.mode === "external") return inATerminal(need);
  return {
    buttons: stopButton(id, party),
    field: interruptField(draft, party, isGone && GONE),
  };
}

function resumable({ id, party }) {
  return { buttons: party && resumeButton(id, party) };
}

function overBudget({ draft, session, party, queue, isGone }) {
  const whose = queue ? { queue } : { session: party?.id ?? session };
  return { field: budgetField(draft, whose, isGone && GONE) };
}

function stuckQueue({ id, queue, isPaused }) {
  return { buttons: isPaused && resumeQueueButton(id, queue) };
}

function failedTask(need) {
  const { id, request_id, queue, text = "" } = need;
  const load = () => call("queue.show", { name: queue, body_of: request_id, limit: 1 });
  return {
    content: [cause(need), h("blockquote", excerpt(id, text, load))],
    buttons: retryButton(id, request_id),
  };
}

function stuckWait({ id, request_id, toResume }) {
  const resume = toResume && resumeButton(id, toResume, toResume.name);
  return { buttons: [resume, cancelButton(id, request_id)] };
}
