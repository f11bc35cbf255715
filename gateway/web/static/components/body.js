// A message's body, as Markdown or as source. A long one is cut until the user expands it.

import { escapeInvisible, escapeUnsafe, h, patch } from "../core/dom.js";
import { counted } from "./format.js";
import { highlighter } from "./highlight.js";
import { markdown } from "./markdown.js";

const PREVIEW_CHARACTERS = 1500;
const PREVIEW_LINES = 20;
const MARKDOWN_CHARACTERS = 50_000; // longer texts could make too many elements

const [unfolded, asSource] = [new Set(), new Set()];

/** Return a message's body. `find` has words to highlight, and `footer` adds controls below it. */
export function body(text, options = {}) {
  const { id = text, find, footer, isPlain, isWhole = unfolded.has(id) } = options;
  const whole = text.trimEnd();
  const shown = isWhole ? whole : startOf(whole);
  const plain = find ? highlighter(find) : (piece) => piece;
  const mayFormat = !isPlain && shown.length <= MARKDOWN_CHARACTERS;
  const formatted = mayFormat && h("div.body.markdown", markdown(shown, plain));
  const differs = formatted && formatted.textContent.trim() !== escapeUnsafe(shown).trim();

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

/** Return a text in full and unformatted, for a person to review before deciding on it. */
export const verbatim = (text) => h("div.body", escapeInvisible(text));
