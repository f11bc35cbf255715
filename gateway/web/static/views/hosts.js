// The other machines that carry out runs.

import { fill, h } from "../core/dom.js";
import { fleet, follow, touchesSessions } from "../core/fleet.js";
import { call } from "../core/gateway.js";
import { outputHref } from "../core/routes.js";
import { age, counted } from "../components/format.js";
import { detailList, empty, loading, page, tag } from "../components/widgets.js";

const SESSIONS_NAMED = 12;
const STATES = { present: ["Present", "good"], away: ["Away", "danger"] };

export function hosts(signal) {
  const list = h("div.stack", loading());
  async function refresh() {
    const { hosts } = await call("host.list");
    const advice = ["To lend a machine, run ", h("code", "moot host NAME"), " on it."];
    fill(list, hosts.length ? hosts.map(card) : empty("hosts", "No hosts", advice));
  }
  follow(signal, refresh, touchesSessions);
  return page({ title: "Hosts", about: "Other machines that carry out runs" }, list);
}

function card({ name, state, since, hostname, version, agents, allows_commands, runs }) {
  const live = [...fleet.sessions.values()].filter((s) => s.host === name && s.state !== "ended");
  const link = ({ id, name }) => h("a.accent", { href: outputHref(id) }, name);
  const links = live.slice(0, SESSIONS_NAMED).map((one, index) => [index > 0 && ", ", link(one)]);
  const rest = live.length - links.length;
  const label = tag(...(STATES[state] ?? ["Not heard from"]));
  return h(
    "article.card.item",
    { key: name },
    h("header", label, h("strong.sender", name), since && age(since)),
    detailList({
      Machine: hostname && `${hostname}, moot ${version}`,
      Offers: [...(agents ?? []), ...(allows_commands ? ["any command"] : [])].join(", "),
      Now: counted(runs, "run"),
      Sessions: live.length > 0 && [links, rest > 0 && ` and ${rest.toLocaleString()} more`],
    }),
  );
}
