// A room's shared context: its text now or at any revision, and who changed it when.

import { fill, h, keyedList } from "../core/dom.js";
import { OPERATOR, follow, roomNamed } from "../core/fleet.js";
import { call } from "../core/gateway.js";
import { composer } from "../components/composer.js";
import { dateAndTime } from "../components/format.js";
import { action, loading, scroller } from "../components/widgets.js";

const PAGE = 20;

export function roomContext(signal, room) {
  const [title, text, list] = [h("h2"), h("div.card.context", loading()), h("ol.card.revisions")];
  const older = action("button.older", loadOlder, "Load older revisions");
  const history = h("section", { hidden: true }, h("h2", "History"), list, older);
  const show = keyedList(list, entry);
  const latest = () => roomNamed(room)?.revision ?? 0;
  let offset = Math.max(0, latest() - PAGE);
  let chosen = 0; // 0 follows the latest

  async function draw() {
    if (!roomNamed(room)) return;
    const [last, wanted] = [latest(), chosen];
    const revision = wanted || last;
    const [context, revisions] = await Promise.all([
      call("room.context.show", { room, revision }),
      revisionsThrough(last),
    ]);
    if (wanted !== chosen) return;
    fill(title, `Revision ${revision}${revision === last ? ", the latest" : ` of ${last}`}`);
    fill(text, context.text || h("span.muted", "The context is empty."));
    const item = (one) => ({ ...one, id: one.revision, isShown: one.revision === revision });
    show(revisions.map(item));
    history.hidden = !last;
    older.hidden = !offset;
  }

  async function revisionsThrough(last) {
    const [start, found] = [offset, []];
    while (start + found.length < last) {
      const page = await call("room.context.history", { room, offset: start + found.length });
      found.push(...page.revisions);
    }
    return found.reverse();
  }

  function loadOlder() {
    offset = Math.max(0, offset - PAGE);
    return draw();
  }

  function entry({ revision, author_name, created_at, isShown }) {
    function onclick() {
      chosen = revision === latest() ? 0 : revision;
      title.scrollIntoView({ block: "nearest" });
      return draw();
    }
    const label = [h("strong", `Revision ${revision}`), h("span", author_name || OPERATOR)];
    const attributes = { type: "button", "aria-pressed": `${isShown}`, onclick };
    return h("li", h("button.row", attributes, label, dateAndTime(created_at)));
  }

  follow(signal, draw, ({ rooms }) => rooms.includes(room));
  return [
    scroller(`context.${room}`, h("div.page", h("section", title, text), history)),
    composer({
      id: `context:${room}`,
      label: "Add a line to the context",
      verb: "Add",
      call: (line) => ["room.context.append", { room, text: line }],
      onSend: () => (chosen = 0),
    }),
  ];
}
