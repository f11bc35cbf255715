// An unbroken stretch of a stream or a conversation. It grows at either end, a page at a time.

import { call } from "./gateway.js";

const PAGE = 50;
const MOST = 6 * PAGE; // which keeps the page small, however long it is open or far it is read
const MOST_WHEN_FOLLOWING = 4 * PAGE;
const HEADS_KEPT = 1000;
const HEAD_CHARACTERS = 200;

/** The source's `before(message)` and `after(message)` give `{messages, more}`, oldest first. */
export class History {
  messages = [];
  hasOlder = false;
  hasNewer = false;
  #source;
  #turn = Promise.resolve();

  constructor(source) {
    this.#source = source;
  }

  /** Starts afresh, around a message or else at the newest. */
  open(message) {
    return this.#inTurn(() => this.#open(message));
  }

  /** Takes in what is new. A reader who is not `following` the end loses nothing for it. */
  refresh(following) {
    return this.#inTurn(async () => {
      if (!this.messages.length) return this.#open();
      const wasAtEnd = !this.hasNewer;
      const last = this.messages.at(-1);
      const unsettled = this.messages.find(mayChange);
      if (!unsettled && !wasAtEnd) return;
      const start = unsettled ? justBefore(unsettled) : last;
      const messages = this.messages.filter(({ id }) => id <= start.id);
      const isShort = () => !messages.length || messages.at(-1).id < last.id;
      let more = true;
      while (more && (isShort() || (wasAtEnd && messages.length < MOST))) {
        const page = await this.#source.after(messages.at(-1) ?? start);
        messages.push(...page.messages);
        more = page.more;
      }
      const isFollowing = wasAtEnd && following();
      if (more && isFollowing) return this.#open();
      [this.messages, this.hasNewer] = [messages, more];
      if (!isFollowing) this.#keepOldest(MOST);
      else if (messages.length > MOST_WHEN_FOLLOWING) this.#keepNewest(MOST_WHEN_FOLLOWING / 2);
    });
  }

  loadOlder() {
    return this.#inTurn(async () => {
      const { messages, more } = await this.#source.before(this.messages[0]);
      [this.messages, this.hasOlder] = [[...messages, ...this.messages], more];
      this.#keepOldest(MOST);
    });
  }

  loadNewer() {
    return this.#inTurn(async () => {
      const { messages, more } = await this.#source.after(this.messages.at(-1));
      [this.messages, this.hasNewer] = [[...this.messages, ...messages], more];
      this.#keepNewest(MOST);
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

  #inTurn(step) {
    return (this.#turn = this.#turn.then(step, step));
  }
}

const mayChange = ({ read, request_status }) => read === false || request_status === "pending";

/** An id is a number in hexadecimal, so ids sort in the order of writing. */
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

const heads = new Map();

/** A message with the start of its body, or nothing if there is none by that id. */
export async function headOf(id) {
  if (!/^msg_[0-9a-f]{16}$/.test(id)) return undefined;
  if (heads.size > HEADS_KEPT) heads.clear();
  if (!heads.has(id)) {
    const clipped = (message) => ({ ...message, body: message.body.slice(0, HEAD_CHARACTERS) });
    const failed = ({ code }) => {
      if (code !== "unknown-message") heads.delete(id); // so that the next draw asks again
    };
    const head = call("msg.show", { id }).then(clipped, failed);
    heads.set(id, head);
  }
  return heads.get(id);
}
