// A notice from an author who is not trusted. It can be released only after it has been read.

import { h } from "../core/dom.js";
import { call } from "../core/gateway.js";
import { deed, note, stateOf } from "./deeds.js";
import { exact } from "./body.js";
import { action } from "./widgets.js";

/** The `content` and the `buttons` of the card with this `id`, and the first of those by itself. */
export function jailedNotice(id, noticeId, target, about) {
  const { notice } = stateOf(id);
  const load = async () => note(id, { notice: await call("jail.show", { id: noticeId }) });
  const read = !notice && action("button.read", load, "Read");
  const released = { done: "Released.", look: "primary", sentIn: ({ released }) => released[0] };
  return {
    content: [about && exact(about), notice && h("blockquote.source", exact(notice.body))],
    read,
    buttons: [
      read || deed(id, `Release to ${target}`, ["jail.release", { id: noticeId }], released),
      deed(id, "Reject", ["jail.reject", { id: noticeId }], { done: "Rejected." }),
    ],
  };
}
