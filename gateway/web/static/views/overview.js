// The fleet at a glance: how many are in each state, who needs a person, and who waits on whom.

import { fill, h } from "../core/dom.js";
import { OPERATOR, fleet, follow, touchesMail, touchesSessions } from "../core/fleet.js";
import { signOut } from "../core/login.js";
import { href } from "../core/routes.js";
import { icon } from "../parts/icons.js";
import { STATES, dot, toneOf, troubleOf } from "../parts/states.js";
import { age } from "../parts/time.js";
import { waitGraph } from "../parts/wait-graph.js";
import { counted, page, row } from "../parts/widgets.js";

export function overview(signal) {
  const [tiles, attention, waits] = [h("div.tiles"), h("div.needs"), h("div")];
  function draw() {
    const sessions = [...fleet.sessions.values()];
    fill(
      tiles,
      Object.keys(STATES).map((state) => tile(state, sessions)),
    );
    const needs = needsOf(sessions);
    fill(attention, needs.length ? needs.map(row) : h("p.card.calm", "Nothing needs you."));
    const calm = h("p.card.calm", "Nobody is waiting for an answer.");
    fill(waits, fleet.requests.length ? waitGraph(fleet.requests) : calm);
  }
  follow(signal, draw, (changes) => touchesSessions(changes) || touchesMail(changes));
  const actions = h("button.on-phones", { type: "button", onclick: signOut }, "Sign out");
  return page(
    { title: "Overview", about: "The whole fleet, live", section: "sessions", actions },
    tiles,
    h("section", h("h2", "Needs you"), attention),
    h("section", h("h2", "Who waits on whom"), waits),
  );
}

function tile(state, sessions) {
  const count = sessions.filter((session) => session.state === state).length;
  return h("div.tile", h("strong", count), h("span", dot(state), STATES[state]));
}

function needsOf(sessions) {
  const pile = (section, count, noun, about) =>
    count > 0 && { to: href(section), mark: icon(section), title: counted(count, noun), about };
  return [
    ...fleet.requests.filter(({ target_id }) => target_id === OPERATOR).map(question),
    ...sessions.filter((one) => one.state === "needs-input" || troubleOf(one)).map(stalled),
    pile("inbox", fleet.unread, "unread message", "In your inbox"),
    pile("jail", fleet.jailed.length, "jailed notice", "Held until you release them"),
  ].filter(Boolean);
}

function question({ asker_name, excerpt, created_at }) {
  const title = `${asker_name} asks you`;
  const aside = age(created_at);
  return { to: href("requests"), mark: icon("requests"), title, about: excerpt, aside };
}

function stalled(session) {
  return {
    to: href("sessions", session.id),
    mark: dot(toneOf(session)),
    title: session.name,
    about: troubleOf(session) || "Blocked on a person",
    aside: age(session.changed_at),
  };
}
