// The buttons that mark mail as read. Each does exactly what its label says.

import { h } from "../core/dom.js";
import { fleet } from "../core/fleet.js";
import { write } from "../core/gateway.js";
import { icon } from "./icons.js";
import { writeButton } from "./widgets.js";

const LABEL = "Mark as read";

const button = (ack, label) =>
  writeButton("button", () => write("msg.ack", ack), icon("check"), label);
const idle = () =>
  !fleet.isReadOnly && h("button", { type: "button", disabled: true }, icon("check"), LABEL);

/** Return a button that marks only the `seen` messages, since an agent never gets marked mail. */
export function markSeen({ reader, unread, seen }) {
  if (!seen.length) return idle();
  const ack = { topic: `inbox:${reader}`, reader, seqs: seen.map(({ seq }) => seq) };
  const label = seen.length < unread ? `Mark ${seen.length} of ${unread} as read` : LABEL;
  return button(ack, label);
}

/**
 * Return a button that marks the user's own mail `through` a seq. Its label mentions unseen mail.
 */
export function markAll({ topic, through, unread, seen }) {
  if (!unread || !through) return idle();
  const unseen = unread - seen.length;
  const counts = `${unread.toLocaleString()}, ${unseen.toLocaleString()} unseen`;
  return button({ topic, through }, unseen > 0 ? `Mark all ${counts}` : LABEL);
}
