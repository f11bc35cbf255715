// The buttons that mark mail as read. Each does exactly what its label says.

import { h } from "../core/dom.js";
import { fleet } from "../core/fleet.js";
import { write } from "../core/gateway.js";
import { icon } from "./icons.js";
import { changing } from "./widgets.js";

const LABEL = "Mark as read";

const button = (ack, label) =>
  changing("button", () => write("msg.ack", ack), icon("check"), label);
const idle = () =>
  !fleet.isReadOnly && h("button", { type: "button", disabled: true }, icon("check"), LABEL);

/** An agent never gets what is marked for it, so this marks only the messages that were `seen`. */
export function markSeen({ reader, unread, seen }) {
  if (!seen.length) return idle();
  const ack = { topic: `inbox:${reader}`, reader, seqs: seen.map(({ seq }) => seq) };
  const label = seen.length < unread ? `Mark ${seen.length} of ${unread} as read` : LABEL;
  return button(ack, label);
}

/** The person's own position moves `through` a seq. The label owns up to what was not seen. */
export function markAll({ topic, through, unread, seen }) {
  if (!unread || !through) return idle();
  const unseen = unread - seen.length;
  const counts = `${unread.toLocaleString()}, ${unseen.toLocaleString()} unseen`;
  return button({ topic, through }, unseen > 0 ? `Mark all ${counts}` : LABEL);
}
