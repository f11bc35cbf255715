// The card for one need, with the controls that resolve it.

import { h } from "../core/dom.js";
import { OPERATOR, fleet, sessionNamed } from "../core/fleet.js";
import { call } from "../core/gateway.js";
import { isInUse } from "../core/outbox.js";
import { href } from "../core/routes.js";
import { callButton, fetched, itemState, openFieldButton, outcomeLine } from "./actions.js";
import { body, verbatim } from "./body.js";
import { closeButton, excerpt, mayBeCut } from "./cards.js";
import { composer } from "./composer.js";
import * as controls from "./controls.js";
import { adaptAdvice } from "./feedback.js";
import { age } from "./format.js";
import { loading, nameLink, tag } from "./widgets.js";

const GONE = "It no longer needs you, so this cannot be sent.";

// Each kind has a label, and a function that returns its card's `content`, `buttons` and `field`.
const KINDS = {
  approval: ["Approval", approval],
  question: ["Question", question],
  "needs-input": ["Needs input", terminalAdvice],
  stalled: ["Stalled", stalled],
  "cannot-start": ["Cannot start", terminalAdvice],
  "provider-error": ["Provider error", resumable],
  "usage-limit": ["Usage limit", resumable],
  "account-error": ["Account refused", resumable],
  "agent-broken": ["Agent broken", resumable],
  "host-away": ["Host away", hostAway],
  unreachable: ["Unreachable", terminalAdvice],
  "over-budget": ["Over budget", overBudget],
  "stuck-queue": ["Stuck queue", stuckQueue],
  "failed-task": ["Failed task", failedTask],
  crashed: ["Crashed", resumable],
  "stuck-wait": ["Stuck", stuckWait],
  jailed: ["Jailed", jailed],
};

export const isQuestion = ({ kind }) => kind === "approval" || kind === "question";

/** Convert a need into an item of a `cardList`, with all that its card shows, but no `age`. */
export function needItem({ age, ...need }) {
  const request = isQuestion(need) && fleet.requests.find(({ id }) => id === need.request_id);
  return {
    ...need,
    draft: isQuestion(need) ? need.request_id : need.id,
    party: partyNamed(need.session),
    toResume: partyNamed(need.to_resume),
    message_id: request?.message_id,
    isPaused: fleet.queues.find(({ name }) => name === need.queue)?.paused,
  };
}

/** Return only the session fields that a card shows, so that other changes do not redraw it. */
function partyNamed(name) {
  const { id, mode, state, over_budget, budget } = sessionNamed(name) ?? {};
  return id && { id, name, mode, state, over_budget, budget };
}

export function needCard(need) {
  const { id, kind, isGone, isDismissed, isWanted } = need;
  const [label, describe] = KINDS[kind] ?? [kind.replaceAll("-", " "), terminalAdvice];
  const { content = cause(need), buttons, field } = describe(need);
  const done = isQuestion(need) ? "Dismissed. It is still open under Requests." : "Dismissed.";
  const options = { done, variant: "quiet" };
  const dismiss = callButton(id, "Dismiss", ["status.dismiss", { ids: [id] }], options);
  const tone = isGone ? "" : isQuestion(need) ? "accent" : kind === "jailed" ? "warning" : "danger";
  const heading = [tag(label, tone), subjects(need), isDismissed && tag("Dismissed")];
  const button = isGone ? closeButton(need) : !isDismissed && dismiss;
  return h(
    `article.card.item.${isGone ? "gone" : ""}`,
    { "aria-current": isWanted && "true" },
    h("header", h("span.subject", heading), age(need.since), button),
    content,
    (!isGone || isInUse(need.draft)) && field,
    h("footer.controls", !isGone && buttons, outcomeLine(id)),
  );
}

function subjects({ kind, session, party, queue }) {
  const params = { tab: !isQuestion({ kind }) && kind !== "jailed" && "output" };
  const to = party && href("sessions", party.id, params);
  return [
    kind === "jailed" && h("span.muted", "for"),
    session && nameLink(session === OPERATOR ? "You" : session, to),
    queue && h("span.muted", "queue ", h("a", { href: href("queues", queue) }, queue)),
  ];
}

function cause({ cause }) {
  const capitalize = (word) => word[0].toUpperCase() + word.slice(1);
  const opening = /^(its?|the|gets|waits|works|does|cannot)\b/;
  return h("p.cause", adaptAdvice(cause).replace(opening, capitalize));
}

/** Return an approval's controls. Approve appears only once the whole call is on the page. */
function approval({ id, request_id, draft, isGone }) {
  const whole = fetched(id, () => pendingApproval(request_id));
  const deny = (reason) => ["approval.deny", { request_id, reason }];
  const [approved, done] = [{ done: "Approved.", variant: "primary" }, "Denied."];
  const reason = { id: draft, label: "Why not", verb: "Deny", call: deny, done };
  const isExplained = itemState(id).isOpen || isInUse(draft);
  return {
    content: whole ? h("blockquote.source", verbatim(whole.text)) : isGone ? null : loading(),
    buttons: [
      whole && callButton(id, "Approve", ["approval.approve", { request_id }], approved),
      !isExplained && [
        callButton(id, "Deny", deny(""), { done }),
        openFieldButton(id, "Say why not…"),
      ],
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
  const label = `Answer ${session}`;
  const closed = isGone && "The question is closed, so this cannot be sent.";
  return {
    content: whole ? body(whole.body, { id: message_id }) : body(isCut ? `${text}…` : text),
    field: composer({ id: draft, label, verb: "Answer", call: answer, closed }),
  };
}

/** Return the content for a need that can only be resolved in a terminal. */
function terminalAdvice(need) {
  const hint = h("p.hint", "In a terminal: ", h("code", need.command));
  return { content: [cause(need), !need.isGone && hint] };
}

function hostAway() {
  return { buttons: h("a.button", { href: href("hosts") }, "Show the hosts") };
}

function stalled(need) {
  const { id, party, draft, isGone } = need;
  if (!party || party.mode === "external") return terminalAdvice(need);
  const field = controls.interruptField(draft, party, isGone && GONE);
  return { buttons: controls.stopButton(id, party), field };
}

function resumable({ id, party, queue }) {
  if (queue) return { buttons: controls.resumeQueueButton(id, queue) };
  return { buttons: party && controls.resumeButton(id, party) };
}

function overBudget({ draft, session, party, queue, isGone }) {
  const owner = queue ? { queue } : { session: party?.id ?? session };
  return { field: controls.budgetField(draft, owner, isGone && GONE) };
}

function stuckQueue({ id, queue, isPaused }) {
  return { buttons: isPaused && controls.resumeQueueButton(id, queue) };
}

function failedTask(need) {
  const { id, request_id, queue, text = "" } = need;
  const load = () => call("queue.show", { name: queue, body_of: request_id, limit: 1 });
  return {
    content: [cause(need), h("blockquote", excerpt(id, text, load))],
    buttons: controls.retryButton(id, request_id),
  };
}

function stuckWait({ id, request_id, toResume }) {
  const resume = toResume && controls.resumeButton(id, toResume, toResume.name);
  return { buttons: [resume, controls.cancelButton(id, request_id)] };
}

function jailed({ id, jailed_id, session, text }) {
  return controls.jailedNotice(id, jailed_id, session, text);
}
