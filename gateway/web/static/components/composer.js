// The field for writing any text. Its state is in the outbox, so a redraw, a change of view or a
// reload loses nothing.

import { h, patch } from "../core/dom.js";
import { fleet } from "../core/fleet.js";
import { connection } from "../core/gateway.js";
import * as outbox from "../core/outbox.js";
import { adaptAdvice, describeResult, warningIn } from "./feedback.js";

const QUOTED_CHARACTERS = 200;

const hasKeyboard = matchMedia("(pointer: fine)");

/**
 * Return a composer. `id` names its draft, and `call(text)` returns the method and parameters.
 * `done` is shown after a success. `closed` says why nothing can be sent; the text then stays.
 */
export function composer(options) {
  if (fleet.isReadOnly) return null;
  const { id, label, verb = "Send", call, done, closed, onSend } = options;
  const text = outbox.textOf(id);
  const canSend = !closed && text.trim() !== "";

  function ondraft({ currentTarget: form }) {
    patch(form, composer(options));
    const field = form.querySelector("textarea");
    if (field.value !== outbox.textOf(id)) field.value = outbox.textOf(id);
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (hasKeyboard.matches || event.ctrlKey || event.metaKey) onsubmit(event);
  }

  function onsubmit(event) {
    event.preventDefault();
    if (!canSend) return;
    event.currentTarget.closest("form").querySelector("textarea").focus();
    outbox.send(id, call(text), done);
    onSend?.();
  }

  const oninput = ({ currentTarget }) => outbox.setText(id, currentTarget.value);
  const labels = { placeholder: label, "aria-label": label };
  const field = h("textarea", { rows: 1, ...labels, oninput, onkeydown });
  field.value = text;
  return h(
    "form.composer",
    { key: id, onsubmit, ondraft },
    outbox.unsentOf(id).map(unsentLine),
    h("div.entry", field, h("button.primary", { disabled: !canSend }, verb)),
    h("p.outcome", { role: "status" }, outcomeText(outbox.outcomeOf(id), closed)),
  );
}

/** Show an unconfirmed message. Once sent it may have been stored, so it cannot be edited. */
function unsentLine(outgoing) {
  const onclick = () => outbox.returnToDraft(outgoing);
  const isLive = connection.state === "live";
  return h(
    "div.unsent",
    { key: outgoing.key },
    h("span.muted", isLive ? "Sending…" : outgoing.hasLeft ? "Not confirmed yet" : "Not sent yet"),
    h("q", outgoing.text.slice(0, QUOTED_CHARACTERS)),
    !outgoing.hasLeft && h("button.link", { type: "button", onclick }, "Edit"),
  );
}

function outcomeText({ outgoing, result, failure } = {}, closed) {
  if (failure) return h("span.failure", adaptAdvice(failure));
  if (!result) return closed && h("span.warning", closed);
  const warning = warningIn(result);
  const done = outgoing.done ?? describeResult(outgoing.method, result);
  return [done, " ", warning && h("span.warning", warning)];
}

function redrawAll() {
  for (const form of document.querySelectorAll(".composer")) form.dispatchEvent(new Event("draft"));
}

outbox.drafts.addEventListener("change", redrawAll);
connection.addEventListener("change", redrawAll);
