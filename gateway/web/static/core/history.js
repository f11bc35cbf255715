// A contiguous range of a stream or a conversation, which grows at either end a page at a time.

import { call } from "./gateway.js";

const PAGE = 50;
const MAX_MESSAGES = 6 * PAGE; // bounds the page's size, however long it is open
const MAX_WHEN_FOLLOWING = 4 * PAGE;
const PREVIEWS_KEPT = 1000;
const PREVIEW_CHARACTERS = 200;

/**
 * The loaded messages. The source's `before(message)` and `after(message)` return `{messages,
 * more}`, oldest first.
 */
class History {
  messages = [];
  hasOlder = false;
  hasNewer = false;
  #source;
  #queue = Promise.resolve();

  constructor(source) {
    this.#source = source;
  }

  /** Load the messages around `message`, or without one the newest, in place of all others. */
  open(message) {
    return this.#enqueue(() => this.#open(message));
  }

  /** Load new and changed messages. Drop old ones only if the reader is `following` the end. */
  refresh(following) {
    return this.#enqueue(async () => {
      if (!this.messages.length) return this.#open();
      const wasAtEnd = !this.hasNewer;
      const last = this.messages.at(-1);
      const unsettled = this.messages.find(mayChange);
      if (!unsettled && !wasAtEnd) return;
      const start = unsettled ? justBefore(unsettled) : last;
      const messages = this.messages.filter(({ id }) => id <= start.id);
      const isShort = () => !messages.length || messages.at(-1).id < last.id;
      let more = true;
      while (more && (isShort() || (wasAtEnd && messages.length < MAX_MESSAGES))) {
        const page = await this.#source.after(messages.at(-1) ?? start);
        messages.push(...page.messages);
        more = page.more;
      }
      const isFollowing = wasAtEnd && following();
      if (more && isFollowing) return this.#open();
      [this.messages, this.hasNewer] = [messages, more];
      if (!isFollowing) this.#keepOldest(MAX_MESSAGES);
      else if (messages.length > MAX_WHEN_FOLLOWING) this.#keepNewest(MAX_WHEN_FOLLOWING / 2);
    });
  }

  loadOlder() {
    return this.#enqueue(async () => {
      const { messages, more } = await this.#source.before(this.messages[0]);
      [this.messages, this.hasOlder] = [[...messages, ...this.messages], more];
      this.#keepOldest(MAX_MESSAGES);
    });
  }

  loadNewer() {
    return this.#enqueue(async () => {
      const { messages, more } = await this.#source.after(this.messages.at(-1));
      [this.messages, this.hasNewer] = [[...this.messages, ...messages], more];
      this.#keepNewest(MAX_MESSAGES);
    });
  }

  async #open(message) {
    const [older, newer] = await Promise.all([
      this.#source.before(message),
      message ? this.#source.after(justBefore(message)) : { messages: [], more: false },
    ]);
    this.messages = [...older.messages, ...newer.messages];
    [this.hasOlder, this.hasNewer] = [older.more, newer.more];
  }

  #keepOldest(count) {
    this.hasNewer ||= this.messages.length > count;
    this.messages = this.messages.slice(0, count);
  }

  #keepNewest(count) {
    this.hasOlder ||= this.messages.length > count;
    this.messages = this.messages.slice(-count);
  }

  #enqueue(step) {
    return (this.#queue = this.#queue.then(step, step));
  }
}

const mayChange = ({ read, request_status }) => read === false || request_status === "pending";

/** Return the position just before a message. Ids are hexadecimal and sort in order of writing. */
function justBefore({ id, seq }) {
  const serial = BigInt(id.replace("msg_", "0x")) - 1n;
  return { id: `msg_${serial.toString(16).padStart(16, "0")}`, seq: seq - 1 };
}

export function conversationHistory(session, thread_id) {
  const list = (span) => call("msg.list", { session, thread_id, limit: PAGE, ...span });
  return new History({
    before: (message) => list({ before: message?.id }),
    after: (message) => list({ after: message.id }),
  });
}

export function streamHistory(topic, thread_id) {
  const read = (span) => call("msg.read", { topic, thread_id, all: true, limit: PAGE, ...span });
  return new History({
    before: (message) => read({ newest: true, before: message?.seq }),
    after: (message) => read({ after: message.seq }),
  });
}

const previews = new Map();

/** Return a message with only the start of its body, or undefined if there is no such message. */
export async function messagePreview(id) {
  if (!/^msg_[0-9a-f]{16}$/.test(id)) return undefined;
  if (previews.size > PREVIEWS_KEPT) previews.clear();
  if (!previews.has(id)) {
    const clipped = (message) => ({ ...message, body: message.body.slice(0, PREVIEW_CHARACTERS) });
    const failed = ({ code }) => {
      if (code !== "unknown-message") previews.delete(id); // so that the next draw asks again
    };
    previews.set(id, call("msg.show", { id }).then(clipped, failed));
  }
  return previews.get(id);
}
