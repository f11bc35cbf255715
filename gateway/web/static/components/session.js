// How sessions are shown. Each state has its own shape and word, so none depends on colour.

import { h } from "../core/dom.js";
import { currentRoute, href, outputHref } from "../core/routes.js";
import { empty, page, tabs } from "./widgets.js";

export const STATES = {
  "needs-input": "Needs input",
  working: "Working",
  awaiting: "Awaiting",
  ended: "Ended",
};

/** Return a sentence about what is wrong with a session, or false. */
export function problemOf(session) {
  if (session.state === "ended") return session.reason === "exited" && (session.cause || "Exited");
  if (session.unreachable) return session.unreachable;
  if (session.over_budget) return "A budget holds it back";
  if (session.provider_error) return `Provider error: ${session.provider_error}`;
  return session.wake_failures > 0 && (session.cause || "It does not respond to wakes");
}

export function stateLabel({ state, reason }) {
  return state === "ended" ? `Ended, ${reason}` : STATES[state];
}

/** Return the CSS class that gives a session's state its colour and shape. */
export const toneOf = (session) => (problemOf(session) ? "failing" : session.state);
export const dot = (tone) => h(`span.dot.${tone}`, { "aria-hidden": "true" });
export const stateText = (session) => h(`span.state.${toneOf(session)}`, stateLabel(session));
export const stateWithDot = (session) => [dot(toneOf(session)), stateText(session)];

export function sessionTabs(id) {
  const isOutput = currentRoute().params.tab === "output";
  return tabs([
    { label: "Messages", to: href("sessions", id), isCurrent: !isOutput },
    { label: "Output", to: outputHref(id), isCurrent: isOutput },
  ]);
}

export function noSuchSession() {
  const heading = { title: "Session", section: "sessions" };
  return page(heading, empty("sessions", "There is no such session", "It may have been deleted."));
}
