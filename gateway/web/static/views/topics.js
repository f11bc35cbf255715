// The list of topics, and each topic's messages.

import { fill, h, keyedList } from "../core/dom.js";
import { everyPage, follow, inProject, summaryOf } from "../core/fleet.js";
import { streamHistory } from "../core/history.js";
import { currentRoute, href } from "../core/routes.js";
import { composer } from "../components/composer.js";
import { markAll } from "../components/controls.js";
import { age, counted } from "../components/format.js";
import { icon } from "../components/icons.js";
import { contains, filterField, listItem, listPane, row } from "../components/lists.js";
import { streamCard } from "../components/message.js";
import { threadBar } from "../components/threads.js";
import { timeline } from "../components/timeline.js";
import { badge, empty, header, loading } from "../components/widgets.js";

const ROWS = 300;

const isTopic = (stream) => !/^(inbox|room):/.test(stream);
const isSystem = (topic) => topic.startsWith("_system.");

function groupOf({ name }) {
  if (isSystem(name)) return "From moot";
  return name.includes("/") ? name.split("/")[0] : "Top level";
}

export function topicList(signal) {
  const filter = filterField("Filter topics", draw);
  const [list, note] = [h("ul.topics", { "aria-label": "Topics" }), h("div", loading())];
  const show = keyedList(list, (item) => h("li", item.root ? h("h2", item.root) : topicRow(item)));
  let topics;

  function draw() {
    if (!topics) return;
    const found = topics.filter(({ name }) => contains(name, filter));
    const groups = [...Map.groupBy(found.slice(0, ROWS), groupOf)];
    show(groups.flatMap(([root, group]) => [{ id: `${root}/`, root }, ...group.map(listItem)]));
    const advice = ["Start one with ", h("code", "moot msg pub -t TOPIC")];
    const rest = found.length - ROWS;
    const none = topics.every(({ name }) => isSystem(name))
      ? empty("topics", "No topics yet", advice)
      : !found.length && empty("search", "No topic matches");
    fill(note, rest > 0 && h("p.empty-note", `Filter to find ${rest} older topics.`), none);
  }

  async function refresh() {
    const streams = await everyPage("msg.topics", "streams", { system: true });
    streams.sort((a, b) => (a.latest_id < b.latest_id ? 1 : -1));
    topics = streams.filter(({ name }) => isTopic(name) && (isSystem(name) || inProject(name)));
    topics.sort((a, b) => isSystem(a.name) - isSystem(b.name));
    draw();
  }

  follow(signal, refresh, ({ streams }) => streams.some(isTopic));
  return listPane(signal, draw, { title: "Topics", filter }, list, note);
}

function topicRow({ name, total, unread, latest_at, latest_sender, isCurrent }) {
  return row({
    to: href("topics", name),
    isCurrent,
    mark: icon("topics"),
    title: breakable(name),
    about: `${counted(total, "message")} · ${latest_sender}`,
    aside: [age(latest_at), !isSystem(name) && badge(unread, "unread")],
  });
}

export function topic(signal, name) {
  if (!name) return empty("topics", "Choose a topic", "Publishing to one wakes nobody.");
  const { thread } = currentRoute().params;
  const [about, markRead] = [h("span"), h("div")];
  const history = streamHistory(name, thread);
  const isRelevant = ({ streams }) => streams.includes(name);
  const ifEmpty = empty("topics", "This topic is empty");
  const options = { name, isRelevant, card: streamCard, ifEmpty, onChange };
  const messages = timeline(signal, history, options);
  let summary;

  function onChange() {
    if (!summary) return;
    const { total, unread, latest_id } = summary;
    fill(about, `${counted(total, "message")}, ${unread.toLocaleString()} unread by you`);
    // The count runs through the latest message, so there is no button until that is loaded.
    const through = history.messages.find(({ id }) => id === latest_id)?.seq;
    const isUnread = ({ seq }) => seq > through - unread && seq <= through;
    const seen = history.messages.filter((one) => isUnread(one) && messages.seen.has(one.id));
    fill(markRead, !thread && markAll({ topic: name, through, unread, seen }));
  }

  async function count() {
    summary = await summaryOf(name);
    onChange();
  }

  follow(signal, count, isRelevant);
  const field = composer({
    id: thread ? `${name} ${thread}` : name,
    label: thread ? "Reply in this thread" : `Publish to ${name}`,
    verb: "Publish",
    call: (body) => ["msg.pub", { topic: name, body, thread_id: thread }],
    onSend: messages.toEnd,
  });
  const title = h("span.topic-name", breakable(name));
  const heading = header({ title, about, section: "topics", actions: markRead });
  return [heading, threadBar(), messages.element, !isSystem(name) && field];
}

/** Let a name wrap, preferably after a slash, since long names often differ only near the end. */
function breakable(name) {
  return name.split(/(?<=\/)/).map((segment, index) => [index > 0 && h("wbr"), segment]);
}
