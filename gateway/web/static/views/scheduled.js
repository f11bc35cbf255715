// Everyone's messages that are not due yet, and a form for a new one.

import { fill, h } from "../core/dom.js";
import { fleet, follow, inProject, sessionsInProject, touchesTheOperator } from "../core/fleet.js";
import { call } from "../core/gateway.js";
import { loadStored, store } from "../core/storage.js";
import { callButton } from "../components/actions.js";
import { body } from "../components/body.js";
import { cardList, itemCard } from "../components/cards.js";
import { composer } from "../components/composer.js";
import { dateAndTime } from "../components/format.js";
import { empty, loading, nameLink, page } from "../components/widgets.js";

const MOST_LISTED = 1000;
const MOST_SUGGESTIONS = 200;

export function scheduled(signal) {
  const list = cardList(signal, "scheduled", card);
  const foot = h("div", loading());

  async function refresh() {
    const all = [];
    let page = { more: true };
    while (page.more && all.length < MOST_LISTED) {
      page = await call("msg.scheduled", { all: true, cursor: page.cursor });
      all.push(...page.scheduled);
    }
    const here = all.filter(({ to, sender }) => inProject(to, sender));
    list.show(here.sort((a, b) => a.due_at.localeCompare(b.due_at)));
    const cutNote = `Only the ${all.length} that were stored first are listed.`;
    const advice = "A message waits here until it is due.";
    const none = !here.length && empty("scheduled", "Nothing is scheduled", advice);
    fill(foot, page.more ? h("p.hint", cutNote) : none);
  }

  follow(signal, refresh, touchesTheOperator);
  const heading = { title: "Scheduled", about: "Messages that are not due yet" };
  return [page(heading, list.element, foot), !fleet.isReadOnly && form()];
}

function card(message) {
  const { id, sender, to, due_at, warning } = message;
  return itemCard(message, {
    heading: [nameLink(sender), h("span.muted", `to ${to}`), dateAndTime(due_at)],
    content: [body(message.body, { id }), warning && h("p.warning", warning)],
    buttons: callButton(id, "Withdraw", ["msg.unschedule", { id }], { done: "Withdrawn." }),
  });
}

function form() {
  const writing = h("div");
  const field = (label, attributes) => {
    const oninput = ({ currentTarget }) => {
      store(`schedule.${label}`, currentTarget.value);
      draw();
    };
    return h("input", { value: loadStored(`schedule.${label}`), oninput, ...attributes });
  };
  const to = field("to", { list: "recipients", autocapitalize: "off" });
  const at = field("at", { type: "datetime-local" });

  function draw() {
    const call = (body) => ["msg.schedule", { to: to.value.trim(), at: new Date(at.value), body }];
    const closed = !(to.value.trim() && at.value) && "Choose who gets it, and when.";
    fill(writing, composer({ id: "schedule", label: "Message", verb: "Schedule", call, closed }));
  }

  draw();
  const live = sessionsInProject().filter(({ state }) => state !== "ended");
  const options = live.slice(0, MOST_SUGGESTIONS).map(({ name }) => h("option", { value: name }));
  return [
    h("div.when", h("label", "To", to), h("label", "Due", at)),
    h("datalist", { id: "recipients" }, options),
    writing,
  ];
}
