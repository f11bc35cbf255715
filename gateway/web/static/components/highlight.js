// Highlights what the daemon's search matched: whole words, ignoring case and accents, and runs of
// scripts that have no spaces (storage/database.py).

import { h } from "../core/dom.js";

const UNSPACED =
  "[\\u3040-\\u30ff\\u3400-\\u9fff\\uac00-\\ud7af\\uf900-\\ufaff\\u{20000}-\\u{3ffff}]";
const LETTER = `[[\\p{L}\\p{N}]--${UNSPACED}]`;
const TERM = new RegExp(`(${LETTER}+)|[${UNSPACED}&&\\p{L}]+`, "gv");
const ACCENTS = "[\\u0300-\\u036f]*";
const MOST_MARKS = 200;
const [LEAD_CHARACTERS, EXCERPT_CHARACTERS, EXCERPT_LINES] = [80, 400, 6];

/** Normalise a text without changing its length, so that indexes match the original. */
const unaccented = (text) =>
  text.replace(/[\u00c0-\u024f\u1e00-\u1eff]/g, (letter) => letter.normalize("NFD")[0]);

function patternFor(words) {
  const terms = [...unaccented(words.normalize()).matchAll(TERM)].map(([term, isWord]) =>
    isWord ? `(?<!${LETTER})${[...term, ""].join(ACCENTS)}(?!${LETTER})` : term,
  );
  return new RegExp(terms.sort((a, b) => b.length - a.length).join("|") || "[]", "giv");
}

/** Return a function that highlights the words in a text. */
export function highlighter(words) {
  const pattern = patternFor(words);
  return (text) => {
    const nodes = [];
    let done = 0;
    for (const { index, 0: match } of unaccented(text).matchAll(pattern)) {
      nodes.push(text.slice(done, index), h("mark", text.slice(index, index + match.length)));
      done = index + match.length;
      if (nodes.length >= 2 * MOST_MARKS) break;
    }
    return [nodes, text.slice(done)];
  };
}

/** Return a few lines of a text, starting just before its first match. */
export function aroundMatch(text, words) {
  const match = Math.max(0, unaccented(text).search(patternFor(words)));
  const before = text.slice(Math.max(0, match - LEAD_CHARACTERS), match);
  const lead = before.split("\n").at(-1);
  const start = match - lead.length;
  const lines = text.slice(start, start + EXCERPT_CHARACTERS).split("\n", EXCERPT_LINES);
  const shown = lines.join("\n").trimEnd();
  const isCut = start + shown.length < text.trimEnd().length;
  return `${start ? "…" : ""}${shown.replace(/\p{Surrogate}/gu, "")}${isCut ? "…" : ""}`;
}
