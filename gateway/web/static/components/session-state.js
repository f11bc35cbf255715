// How a session's state is shown. Each has its own shape and word, so none depends on colour.

import { h } from "../core/dom.js";

export const STATES = {
  "needs-input": "Needs input",
  working: "Working",
  awaiting: "Awaiting",
  ended: "Ended",
};

export function problemOf(session) {
  if (session.state === "ended") return session.reason === "exited" && (session.cause || "Exited");
  if (session.unreachable) return session.unreachable;
  if (session.over_budget) return "A spent budget holds it back";
  if (session.provider_error) return `Provider error: ${session.provider_error}`;
  return session.wake_failures > 0 && (session.cause || "It does not respond to wakes");
}

export function stateLabel({ state, reason }) {
  return state === "ended" ? `Ended, ${reason}` : STATES[state];
}

export function toneOf(session) {
  return problemOf(session) ? "failing" : session.state;
}

export function dot(tone) {
  return h(`span.dot.${tone}`, { "aria-hidden": "true" });
}
