// Notices from authors who are not trusted, and those that were released lately.

import { escapeInvisible, fill, h } from "../core/dom.js";
import { fleet, follow, touchesSessions } from "../core/fleet.js";
import { call } from "../core/gateway.js";
import { partyHref } from "../core/routes.js";
import { cardList, itemCard } from "../components/cards.js";
import { jailedNotice } from "../components/controls.js";
import { age } from "../components/format.js";
import { empty, nameLink, page, section, tag } from "../components/widgets.js";

const RELEASED_SHOWN = 20;

export function jail(signal) {
  const [held, released] = [cardList(signal, "jail", card), cardList(signal, "released", card)];
  const [blank, past] = [h("div"), section("Released lately", released.element)];
  past.hidden = true;

  async function refresh() {
    held.show(fleet.jailed);
    const advice = "A notice waits here if its author is not in [jail] trusted_authors.";
    fill(blank, !fleet.jailed.length && empty("jail", "The jail is empty", advice));
    const { jailed } = await call("jail.list", { released: true, all_projects: true });
    jailed.sort((a, b) => b.released_at.localeCompare(a.released_at));
    const lately = jailed.slice(0, RELEASED_SHOWN).filter(({ id }) => !held.has(id));
    released.show(lately);
    past.hidden = !lately.length;
  }

  follow(signal, refresh, touchesSessions);
  const about = "No agent sees these notices until you release them";
  return page({ title: "Jail", about }, held.element, blank, past);
}

function card(notice) {
  const { id, author, source, target_id, target_name, created_at, released_at } = notice;
  const { content, read, buttons } = jailedNotice(id, id, target_name);
  const heading = [
    nameLink(escapeInvisible(author)),
    h("span.muted", "to ", h("a", { href: partyHref(target_id) }, target_name)),
    tag(escapeInvisible(source)),
    released_at ? tag("Released", "good") : tag("Untrusted", "warning"),
    age(released_at || created_at),
  ];
  return itemCard(notice, { heading, content, buttons: released_at ? read : buttons });
}
