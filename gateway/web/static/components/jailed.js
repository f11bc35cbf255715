// A notice from an untrusted author, which can be released only after it has been read.

import { h } from "../core/dom.js";
import { call } from "../core/gateway.js";
import { callButton, setItemState, itemState } from "./actions.js";
import { verbatim } from "./body.js";
import { action } from "./widgets.js";

/**
 * Return the `content` and `buttons` of the card with this `id`, and also its first button alone.
 */
export function jailedNotice(id, noticeId, target, about) {
  const { notice } = itemState(id);
  const load = async () => setItemState(id, { notice: await call("jail.show", { id: noticeId }) });
  const read = !notice && action("button.read", load, "Read");
  const released = {
    done: "Released.",
    variant: "primary",
    findDelivery: ({ released }) => released[0],
  };
  return {
    content: [about && verbatim(about), notice && h("blockquote.source", verbatim(notice.body))],
    read,
    buttons: [
      read || callButton(id, `Release to ${target}`, ["jail.release", { id: noticeId }], released),
      callButton(id, "Reject", ["jail.reject", { id: noticeId }], { done: "Rejected." }),
    ],
  };
}
