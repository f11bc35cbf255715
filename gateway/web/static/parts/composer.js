// The field in which anything is written. It only shows what the outbox holds, so a redraw, a
// change of view or a reload loses nothing.

import { h } from "../core/dom.js";
import { fleet } from "../core/fleet.js";
import { connection } from "../core/gateway.js";
import * as outbox from "../core/outbox.js";
import { patch } from "../core/patch.js";
import { inPageTerms, noteOn, warningIn } from "./outcomes.js";

const QUOTED_CHARACTERS = 200;

const hasKeyboard = matchMedia("(pointer: fine)");

/**
 * `id` names the draft, and `call(text)` gives the method and its parameters. `done` is said once
 * that has succeeded. `closed` says why nothing can be sent any more; the text stays.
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
    outbox.unsentOf(id).map(unsent),
    h("div.entry", field, h("button.primary", { disabled: !canSend }, verb)),
    h("p.outcome", { role: "status" }, outcome(outbox.outcomeOf(id), closed)),
  );
}

/** Once it has left the page it may have been stored, so it can no longer be edited. */
function unsent(letter) {
  const onclick = () => outbox.takeBack(letter);
  const isLive = connection.state === "live";
  return h(
    "div.unsent",
    { key: letter.key },
    h("span.place", isLive ? "Sending…" : letter.hasLeft ? "Not confirmed yet" : "Not sent yet"),
    h("q", letter.text.slice(0, QUOTED_CHARACTERS)),
    !letter.hasLeft && h("button.link", { type: "button", onclick }, "Edit"),
  );
}

function outcome({ letter, result, failure } = {}, closed) {
  if (failure) return h("span.failure", inPageTerms(failure));
  if (!result) return closed && h("span.warning", closed);
  const warning = warningIn(result);
  return [letter.done ?? noteOn(letter.method, result), " ", warning && h("span.warning", warning)];
}

function redrawAll() {
  for (const form of document.querySelectorAll(".composer")) form.dispatchEvent(new Event("draft"));
}

outbox.drafts.addEventListener("change", redrawAll);
connection.addEventListener("change", redrawAll);
