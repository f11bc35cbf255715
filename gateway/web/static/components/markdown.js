// The part of Markdown that agents write, built as elements and text. Anything else, HTML included,
// stays as it was typed. Each pattern looks a bounded way ahead, so no input can make it slow.

import { h } from "../core/dom.js";

const DEEPEST = 6;

const FENCE = /^( {0,12})(`{3,20}|~{3,20})([^`]{0,80})$/;
const HEADING = /^#{1,6} (?=\S)/;
const RULE = /^(-{3,200}|\*{3,200}) {0,8}$/;
const QUOTE = /^ {0,3}>( |$)/;
const ITEM = /^( {0,12})(?:[-*]|(\d{1,9})[.)]) {1,4}(?=\S)/;
const DIVIDER = /^(:?)-+(:?)$/;

// Underscores and backslashes mean nothing here, since names and paths are full of them.
const SPAN = new RegExp(
  [
    /(?<!`)(?<ticks>`{1,2})(?!`)(?<code>[^\n]{1,300}?)(?<!`)\k<ticks>(?!`)/,
    /\[(?<label>[^[\]\n]{1,200})\]\((?<target>(?:[^\s()[\]]|\([^\s()]{0,80}\)){1,1000})\)/,
    /(?<url>https?:\/\/[^\s<>"`\u3000-\u303f\uff00-\uffef]+)/,
    /(?<![\w*/])\*\*(?<strong>[^\s*/][^*\n]{0,300})(?<!\s)\*\*(?![\w*/])/,
    /(?<![^\s(])\*(?<em>[\p{L}\p{N}][^*\n]{0,300})(?<![\s/])\*(?![\w*/])/u,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gu",
);

/** Render Markdown as nodes. `plain(text)` returns the nodes for a piece of plain text. */
export function markdown(text, plain = (piece) => piece) {
  return blocks(text.split(/\r?\n/), { plain, depth: 0 });
}

// Each block parser takes the lines and an index. If its block starts there, it returns the node
// and the index after the block.
const PARSERS = [codeBlock, diff, heading, rule, quote, list, table];

function blocks(lines, style) {
  const nodes = [];
  let prose = [];
  function endProse() {
    if (prose.length) nodes.push(h("p", spans(prose.join("\n").trimEnd(), style)));
    prose = [];
  }
  for (let at = 0; at < lines.length;) {
    let block;
    if (style.depth < DEEPEST) for (const parse of PARSERS) block ||= parse(lines, at, style);
    if (block) {
      endProse();
      nodes.push(block.node);
    } else if (prose.length || lines[at].trim()) prose.push(lines[at]);
    at = block ? block.end : at + 1;
  }
  endProse();
  return nodes;
}

const deeper = (style) => ({ ...style, depth: style.depth + 1 });
const indentOf = (line) => line.search(/[^ ]|$/);
const outdented = (line, width) => line.slice(Math.min(width, indentOf(line)));

/** Return the index of the first line from `at` for which `belongs` is false. */
function endOf(lines, at, belongs) {
  while (at < lines.length && belongs(lines[at])) at++;
  return at;
}

function codeBlock(lines, at, { plain }) {
  const [, indent, fence, language] = lines[at].match(FENCE) ?? [];
  if (!fence) return undefined;
  const closes = ([, , other, rest]) => other?.startsWith(fence) && !rest.trim();
  const end = endOf(lines, at + 1, (line) => !closes(line.match(FENCE) ?? []));
  const code = lines.slice(at + 1, end).map((line) => outdented(line, indent.length));
  const label = language.trim() && h("span.language", plain(language.trim()));
  return { node: h("pre", label, h("code", plain(code.join("\n")))), end: end + 1 };
}

/** Parse a diff, whose lines would lose their signs if they were taken for bullets. */
function diff(lines, at, { plain }) {
  const isRemoved = (line) => line.startsWith("-");
  if (!isRemoved(lines[at]) || (at && isRemoved(lines[at - 1]))) return undefined;
  if (!lines[endOf(lines, at, isRemoved)]?.startsWith("+")) return undefined;
  const end = endOf(lines, at, (line) => /^[-+ ]/.test(line));
  return { node: h("pre", h("code", plain(lines.slice(at, end).join("\n")))), end };
}

function heading(lines, at, style) {
  if (!HEADING.test(lines[at])) return undefined;
  return { node: h("p.title", spans(lines[at].replace(HEADING, ""), style)), end: at + 1 };
}

function rule(lines, at) {
  return RULE.test(lines[at]) && { node: h("hr"), end: at + 1 };
}

function quote(lines, at, style) {
  const end = endOf(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return end > at && { node: h("blockquote", blocks(inner, deeper(style))), end };
}

function list(lines, at, style) {
  const first = lines[at].match(ITEM);
  if (!first) return undefined;
  const items = [];
  for (let item = first; item && !item[2] === !first[2]; item = lines[at]?.match(ITEM)) {
    const [{ length: width }, { length: indent }, value] = item;
    const end = endOf(lines, at + 1, (line) => indentOf(line) > indent || !line.trim());
    const rest = lines.slice(at + 1, end).map((line) => outdented(line, width));
    items.push(h("li", { value }, blocks([lines[at].slice(width), ...rest], deeper(style))));
    at = end;
  }
  return { node: h(first[2] ? "ol" : "ul", items), end: at };
}

function table(lines, at, style) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return undefined;
  const dividers = cellsOf(lines[at + 1]).map((cell) => cell.match(DIVIDER));
  if (!dividers.every(Boolean) || dividers.length !== cellsOf(lines[at]).length) return undefined;
  const sides = dividers.map(([, left, right]) => right && (left ? "centre" : "right"));
  function row(tag, line) {
    const cell = (text, column) => h(`${tag}.${sides[column] ?? ""}`, spans(text, style));
    return h("tr", cellsOf(line).map(cell));
  }
  const end = endOf(lines, at + 2, (line) => line.includes("|"));
  const rows = lines.slice(at + 2, end).map((line) => row("td", line));
  return { node: h("div.table", h("table", row("th", lines[at]), rows)), end };
}

function cellsOf(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function spans(text, style) {
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(SPAN)) {
    nodes.push(style.plain(text.slice(done, match.index)), span(match, style));
    done = match.index + match[0].length;
  }
  return [nodes, style.plain(text.slice(done))];
}

function span({ 0: source, groups: { code, label, target, url, strong, em } }, style) {
  const { plain } = style;
  if (code) return h("code", plain(code));
  if (strong || em) return h(strong ? "strong" : "em", spans(strong ?? em, style));
  if (label) {
    const address = webAddress(target);
    // A label can be misleading, so the host is always shown.
    const host = address && h("span.muted", " (", address.host, ")");
    return address ? [link(address, plain(label)), host] : plain(source);
  }
  const bare = url.replace(url.includes("(") ? /[.,;:!?'*]{1,4}$/ : /[.,;:!?'*)\]]{1,4}$/, "");
  const address = webAddress(bare);
  return address ? [link(address, plain(bare)), url.slice(bare.length)] : plain(url);
}

/** Accept only web URLs, and none with a user name, which could be mistaken for the host. */
function webAddress(text) {
  const address = /^https?:\/\//i.test(text) && URL.canParse(text) && new URL(text);
  return address && !address.username && !address.password && address;
}

function link({ href }, label) {
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}
