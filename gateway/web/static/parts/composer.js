// A field that keeps its text until the daemon has confirmed it, through reconnects and reloads.

import { fill, h } from "../core/dom.js";
import { newKey } from "../core/gateway.js";

const hasKeyboard = matchMedia("(pointer: fine)");
const onceSent = new Map(); // by draft: a confirmation may come after its view was left and reopened

/** `send(text, key)` resolves to a `note` or a `warning` for the writer. `id` names the draft. */
export function composer({ id, label, verb = "Send", send }) {
  const slot = `moot.draft.${id}`;
  // The key is kept with the text, so sending again after a reload stores nothing twice.
  let draft = JSON.parse(sessionStorage.getItem(slot)) ?? { text: "" };
  const labels = { placeholder: label, "aria-label": label };
  const field = h("textarea", { rows: 1, ...labels, oninput, onkeydown });
  const button = h("button.primary");
  const outcome = h("p.outcome", { role: "status" });
  const form = h("form.composer", { onsubmit }, h("div.entry", field, button), outcome);
  field.value = draft.text;
  setSending(false);
  onceSent.set(slot, clear);

  function clear(key) {
    if (draft.key !== key) return;
    field.value = "";
    sessionStorage.removeItem(slot);
    setSending(false);
  }

  function setSending(isSending) {
    field.readOnly = isSending;
    button.disabled = isSending || !field.value.trim();
    fill(button, isSending ? "Sending…" : verb);
  }

  function oninput() {
    draft = { text: field.value, key: newKey() };
    setSending(false);
    sessionStorage.setItem(slot, JSON.stringify(draft));
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (hasKeyboard.matches || event.ctrlKey || event.metaKey) onsubmit(event);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (button.disabled) return;
    const { text, key } = draft;
    setSending(true);
    fill(outcome);
    try {
      const { note, warning } = await send(text, key);
      fill(outcome, note, " ", warning && h("span.warning", warning));
      onceSent.get(slot)(key);
    } catch (error) {
      fill(outcome, h("span.failure", error.message));
    }
    setSending(false);
  }

  return form;
}
