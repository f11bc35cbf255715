// Search. Its words and filters are in the address, so Back and a reload return to them.

import { fill, h, keyedList } from "../core/dom.js";
import { OPERATOR, fleet, inProject, nameOf } from "../core/fleet.js";
import { call } from "../core/gateway.js";
import { currentRoute, href, isRevisit, messageHref, splitStream } from "../core/routes.js";
import { store } from "../core/storage.js";
import { counted, dateAndTime } from "../components/format.js";
import { aroundMatch, highlighter } from "../components/highlight.js";
import { icon } from "../components/icons.js";
import { contains } from "../components/lists.js";
import { messageHeader } from "../components/message.js";
import { action, empty, header, scroller } from "../components/widgets.js";

const TYPING_MS = 200;
const NAMES_SHOWN = 8;
const FILTERS = { sender: "Sender", topic: "Room or topic" };
const PERIODS = { "Any time": "", "Last hour": 3600, "Last day": 86_400, "Last week": 604_800 };

let latest = {}; // the results of the last search, with its address

export function search(signal, words) {
  const { params } = currentRoute();
  const field = (name, label, value) =>
    h("input", { type: "search", name, value, placeholder: label, "aria-label": label });
  const period = ([label, value]) =>
    h("option", { value, selected: `${value}` === params.since }, label);
  const form = h(
    "form.search",
    { role: "search", onsubmit, oninput },
    field("words", "Search messages", words),
    Object.entries(FILTERS).map(([name, label]) => field(name, label, params[name])),
    h("select", { name: "since", "aria-label": "Period" }, Object.entries(PERIODS).map(period)),
    h("button", { hidden: true }),
  );
  const results = h("div");
  let typing;

  function oninput() {
    clearTimeout(typing);
    typing = setTimeout(run, TYPING_MS);
  }

  function onsubmit(event) {
    event.preventDefault();
    run();
  }

  function run(mayResume) {
    clearTimeout(typing);
    const { words, ...filters } = Object.fromEntries(new FormData(form));
    const address = href("search", words, filters);
    history.replaceState(history.state, "", address);
    if (!mayResume || latest.address !== address || latest.project !== fleet.project) {
      latest = { address, project: fleet.project, hits: [] };
      store("scroll.search", undefined);
    }
    const advice = "It finds direct messages, posts and topics that have all your words.";
    const prompt = empty("search", "Search everything that was said", advice);
    const found = words.trim() && [matchingNames(form.words), hits(latest, words, filters)];
    results.replaceChildren(h("div", found || prompt));
  }

  signal.addEventListener("abort", () => clearTimeout(typing));
  if (!words) queueMicrotask(() => form.words.focus());
  run(isRevisit());
  return [header({ title: "Search" }), scroller("search", h("div.page", form, results))];
}

/** Return links to the rooms and sessions whose names contain the words. */
function matchingNames(field) {
  const some = (things) =>
    things.filter(({ name }) => contains(name, field) && inProject(name)).slice(0, NAMES_SHOWN);
  const link = (section, id, name) =>
    h("a.button", { href: href(section, id) }, icon(section), name);
  const links = [
    ...some(fleet.rooms).map(({ name }) => link("rooms", name, name)),
    ...some([...fleet.sessions.values()]).map(({ id, name }) => link("sessions", id, name)),
  ];
  return links.length > 0 && h("div.name-matches", { role: "group", "aria-label": "Names" }, links);
}

function hits(found, words, filters) {
  const [status, more] = [h("div.result-count", { role: "status" }, "Searching…"), h("div")];
  const list = h("div.stack");
  const show = keyedList(list, (hit) => card(hit, words));

  async function load() {
    const page = await find(words, filters, found.hits.at(-1)?.id);
    const shortened = (hit) => ({ ...hit, body: aroundMatch(hit.body, words) });
    found.hits.push(...page.messages.map(shortened));
    Object.assign(found, { more: page.more, indexing: page.indexing });
    draw();
  }

  function draw() {
    const { length } = found.hits;
    const resultCount = `${counted(length, "result")}${found.more ? " so far" : ""}, newest first.`;
    const lag = found.indexing && " The newest messages are not indexed yet.";
    fill(status, length ? [resultCount, lag] : empty("search", "No message has those words", lag));
    show(found.hits);
    fill(more, found.more && action("button.older", load, "Load more results"));
  }

  if (found.hits.length) draw();
  else load().catch((error) => fill(status, failure(error)));
  return [status, list, more];
}

function failure({ code, message }) {
  if (code === "unknown-target") return empty("search", "No sender has that name");
  return h("span.failure", message);
}

/** Fetch a page of results. A filter may match several senders or streams, which are merged. */
async function find(words, { sender, topic, since }, before) {
  const query = { words, since: +since || null, before, all_projects: true };
  const pages = await Promise.all(
    sendersFor(sender.trim()).flatMap((sender) =>
      prefixesFor(topic.trim()).map((topic) => call("msg.search", { ...query, sender, topic })),
    ),
  );
  // Results past the end of an incomplete page could have gaps.
  const ends = pages.filter(({ more }) => more).map(({ messages }) => messages.at(-1).id);
  const end = ends.sort().at(-1) ?? "";
  const byId = new Map(pages.flatMap(({ messages }) => messages).map((hit) => [hit.id, hit]));
  const ids = [...byId.keys()].filter((id) => id >= end).sort();
  return {
    messages: ids.reverse().map((id) => byId.get(id)),
    more: ends.length > 0,
    indexing: pages.some(({ indexing }) => indexing),
  };
}

const withoutProject = (name) => name.split("::").at(-1);
const isSame = (one, other) => one.toLowerCase() === other.toLowerCase();

/** Return the senders with this name in any case and project. The daemon checks unknown names. */
function sendersFor(typed) {
  const parties = [...fleet.sessions.values(), { id: OPERATOR, name: OPERATOR }];
  const isMeant = ({ name }) => isSame(name, typed) || isSame(withoutProject(name), typed);
  const ids = parties.filter(isMeant).map(({ id }) => id);
  return ids.length ? ids : [typed];
}

/** Return the stream prefixes for the typed text: a topic's, or a room's in any letter case. */
function prefixesFor(typed) {
  const project = fleet.project && !typed.includes("::") ? `${fleet.project}::` : "";
  const starts = fleet.rooms
    .flatMap(({ name }) => [name, withoutProject(name)])
    .map((name) => name.slice(0, typed.length))
    .filter((start) => typed && isSame(start, typed));
  return [project + typed, ...new Set(starts.map((start) => `room:${project}${start}`))];
}

function card(hit, words) {
  const to = messageHref(hit, { find: words });
  return h(
    `article.message.${hit.system ? "automated" : ""}`,
    messageHeader(hit, streamLink(hit.stream, to), dateAndTime, to),
    h("a.body.hit", { href: to }, highlighter(words)(hit.body)),
  );
}

function streamLink(stream, to) {
  const [kind, name] = splitStream(stream);
  const word = { "inbox:": "to ", "room:": "in room " }[kind] ?? "in ";
  return h("span.muted", word, h("a", { href: to }, kind === "inbox:" ? nameOf(name) : name));
}
