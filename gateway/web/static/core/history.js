// A stream's or a conversation's past, from its newest message backwards, a page at a time.

import { call } from "./gateway.js";

const PAGE = 50;
const PAGES_TO_CATCH_UP = 10;

/** `pageBefore(message)` gives `{messages, more}`, oldest first; without a message, the newest. */
export class History {
  messages = [];
  hasOlder = false;
  #pageBefore;
  #turn = Promise.resolve();

  constructor(pageBefore) {
    this.#pageBefore = pageBefore;
  }

  /** Reads back to the oldest message that may have changed. From far behind, it starts afresh. */
  refresh() {
    return this.#inTurn(async () => {
      const unsettled = ({ read, request_status }) =>
        read === false || request_status === "pending";
      const anchor = this.messages.find(unsettled) ?? this.messages.at(-1);
      const pages = PAGES_TO_CATCH_UP + this.messages.length / PAGE;
      let { messages: fresh, more } = await this.#pageBefore();
      // Ids sort in the order of writing.
      const reaches = (message) => fresh.length > 0 && message && fresh[0].id <= message.id;
      for (let count = 1; anchor && more && !reaches(anchor) && count < pages; count++) {
        const page = await this.#pageBefore(fresh[0]);
        fresh = [...page.messages, ...fresh];
        more = page.more;
      }
      const joinsUp = more && reaches(this.messages.at(-1));
      const kept = joinsUp ? this.messages.filter(({ id }) => id < fresh[0].id) : [];
      this.messages = [...kept, ...fresh];
      if (!kept.length) this.hasOlder = more;
    });
  }

  loadOlder() {
    return this.#inTurn(async () => {
      const page = await this.#pageBefore(this.messages[0]);
      this.messages = [...page.messages, ...this.messages];
      this.hasOlder = page.more;
    });
  }

  /** Keeps a page that stays open all night small. */
  forgetOldest() {
    if (this.messages.length <= 4 * PAGE) return;
    this.messages = this.messages.slice(-2 * PAGE);
    this.hasOlder = true;
  }

  #inTurn(step) {
    return (this.#turn = this.#turn.then(step, step));
  }
}

export function conversationHistory(session) {
  return new History((message) => call("msg.list", { session, limit: PAGE, before: message?.id }));
}

export function streamHistory(topic) {
  const page = { topic, all: true, newest: true, limit: PAGE };
  return new History((message) => call("msg.read", { ...page, before: message?.seq }));
}
