// Routes, which have the form `#/SECTION/NAME?PARAMS`.

import { OPERATOR } from "./fleet.js";

/** Build a route's address. Parameters without a value are left out. */
export function href(section, name = "", params = {}) {
  const query = `${new URLSearchParams(Object.entries(params).filter(([, value]) => value))}`;
  return `#/${section}${name && `/${encodeURIComponent(name)}`}${query && `?${query}`}`;
}

export function currentRoute() {
  const [path, query] = location.hash.split("?");
  const [, section = "", name = ""] = path.split("/");
  const params = Object.fromEntries(new URLSearchParams(query));
  try {
    return { section, name: decodeURIComponent(name), params };
  } catch {
    return { section, name, params };
  }
}

/** Mark this history entry as visited, and return whether it was already, as after a reload. */
export function isRevisit() {
  const wasVisited = Boolean(history.state?.wasVisited);
  history.replaceState({ wasVisited: true }, "");
  return wasVisited;
}

export const outputHref = (id, params) => href("sessions", id, { tab: "output", ...params });

/** Return the address of a session's messages, or of the operator's inbox. */
export function partyHref(id, params) {
  return id === OPERATOR ? href("inbox", "", params) : href("sessions", id, params);
}

/** Split a stream's name into its kind (`inbox:`, `room:`, or empty for a topic) and the rest. */
export const splitStream = (stream) => stream.match(/^(inbox:|room:|)(.*)/s).slice(1);

export function streamHref(stream, params) {
  const [kind, name] = splitStream(stream);
  if (kind === "inbox:") return partyHref(name, params);
  return href(kind ? "rooms" : "topics", name, params);
}

/** Return the address that opens a message among its neighbours. */
export const messageHref = ({ stream, id }, params) => streamHref(stream, { at: id, ...params });
