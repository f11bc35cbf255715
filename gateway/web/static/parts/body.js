// The text of a message: as Markdown or as its source, and in part until the rest is asked for.

import { h, revealed, visible } from "../core/dom.js";
import { patch } from "../core/patch.js";
import { markdown } from "./markdown.js";
import { marker } from "./matches.js";
import { counted } from "./widgets.js";

const PREVIEW_CHARACTERS = 1500;
const PREVIEW_LINES = 20;
const MARKDOWN_CHARACTERS = 50_000; // beyond it, there could be too many elements

const [unfolded, asSource] = [new Set(), new Set()];

/** `find` has words to highlight. `footer` joins the controls below the text. */
export function body(text, options = {}) {
  const { id = text, find, footer, isPlain, isWhole = unfolded.has(id) } = options;
  const whole = text.trimEnd();
  const shown = isWhole ? whole : startOf(whole);
  const plain = find ? marker(find) : (piece) => piece;
  const mayFormat = !isPlain && shown.length <= MARKDOWN_CHARACTERS;
  const formatted = mayFormat && h("div.body.markdown", markdown(shown, plain));
  const differs = formatted && formatted.textContent.trim() !== visible(shown).trim();

  function toggle(choices, label) {
    function onclick({ currentTarget }) {
      if (!choices.delete(id)) choices.add(id);
      const element = currentTarget.closest(".text");
      element.dispatchEvent(new Event("unfold", { bubbles: true }));
      patch(element, body(text, options));
    }
    return h("button.link", { type: "button", key: choices === asSource, onclick }, label);
  }

  const isSource = differs && asSource.has(id);
  return h(
    "div.text",
    formatted && !isSource ? formatted : h(`div.body.${isSource ? "source" : ""}`, plain(shown)),
    h(
      "footer",
      shown !== whole && toggle(unfolded, `Show all ${counted(text.length, "character")}`),
      footer?.(),
      differs && toggle(asSource, isSource ? "Formatted" : "Source"),
    ),
  );
}

function startOf(text) {
  const lines = text.slice(0, PREVIEW_CHARACTERS).split("\n", PREVIEW_LINES);
  const start = lines.join("\n").replace(/\p{Surrogate}$/u, "");
  return start.length < text.length ? `${start} …` : text;
}

/** For what a person must see in full, and as it is, before deciding on it. */
export const exact = (text) => h("div.body", revealed(text));
