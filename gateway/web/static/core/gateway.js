// JSON-RPC over the gateway's WebSocket. A call stays pending across reconnects until answered.

import { SignedOut, signIn } from "./login.js";

const FRAME_BYTES = 32 << 20;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;
export const SILENCE_SECONDS = 40;

/** `state` is connecting, live, reconnecting or signed-out. Fires `change`. */
export const connection = Object.assign(new EventTarget(), { state: "connecting", reason: "" });

const pending = new Map();
let socket = null;
let lastId = 0;

/** Call a method. A write needs a `key`, since it is sent again after a lost connection. */
export function call(method, params = {}) {
  return new Promise((resolve, reject) => {
    const id = ++lastId;
    // The gateway's error for a frame that it cannot read would not name the call.
    const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
    const frame = JSON.stringify({ jsonrpc: "2.0", id, method, params }, wellFormed);
    if (new Blob([frame]).size > FRAME_BYTES) throw new Error("That is over the limit of 4 MiB.");
    pending.set(id, { frame, resolve, reject });
    if (socket?.readyState === WebSocket.OPEN) socket.send(frame);
  });
}

export async function untilLive() {
  while (socket?.readyState !== WebSocket.OPEN) {
    await new Promise((resolve) => connection.addEventListener("change", resolve, { once: true }));
  }
}

/** Return a `catch` handler that turns the error with this code into null. */
export const nullIf = (code) => (error) => (error.code === code ? null : Promise.reject(error));

export const newKey = () => [Date.now(), ...crypto.getRandomValues(new Uint32Array(3))].join("-");

/** Call a method that writes, with a new key. */
export const write = (method, params) => call(method, { key: newKey(), ...params });

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Stay connected, and reconnect after each failure, until the browser is signed out. */
export async function connect() {
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    try {
      await runConnection(await signIn());
    } catch (error) {
      if (error instanceof SignedOut) return setState("signed-out", error.message);
    }
    if (connection.state === "live") pause = FIRST_PAUSE_MS;
    setState("reconnecting");
    await sleep(pause);
  }
}

function setState(state, reason = "") {
  Object.assign(connection, { state, reason });
  connection.dispatchEvent(new Event("change"));
}

/** Use one WebSocket until it closes or falls silent, as it does when a phone changes networks. */
async function runConnection(token) {
  const url = new URL("v1", location.href.replace(/^http/, "ws"));
  socket = new WebSocket(url, ["moot.v1", `moot.bearer.${token}`]);
  let silence;
  await new Promise((hangUp) => {
    const resetTimeout = () => {
      clearTimeout(silence);
      silence = setTimeout(hangUp, SILENCE_SECONDS * 1000);
    };
    resetTimeout();
    socket.onclose = hangUp;
    socket.onopen = () => {
      for (const { frame } of pending.values()) socket.send(frame);
      setState("live");
    };
    socket.onmessage = ({ data }) => {
      resetTimeout();
      settle(JSON.parse(data));
    };
  });
  clearTimeout(silence);
  socket.close();
}

function settle({ id, result, error }) {
  const caller = pending.get(id);
  pending.delete(id);
  if (error) caller?.reject(Object.assign(new Error(error.message), error.data));
  else caller?.resolve(result);
}
