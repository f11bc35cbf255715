// Where the reader is: `#/SECTION/NAME?PARAMS`.

import { OPERATOR } from "./fleet.js";

/** Parameters without a value are left out. */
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

/** Whether the reader has been at this entry of the history before, as after Back or a reload. */
export function isRevisit() {
  const wasVisited = Boolean(history.state?.wasVisited);
  history.replaceState({ wasVisited: true }, "");
  return wasVisited;
}

export function partyHref(id, params) {
  return id === OPERATOR ? href("inbox", "", params) : href("sessions", id, params);
}

/** Its kind, which is `inbox:`, `room:` or empty for a topic, and the rest of its name. */
export const splitStream = (stream) => stream.match(/^(inbox:|room:|)(.*)/s).slice(1);

export function streamHref(stream, params) {
  const [kind, name] = splitStream(stream);
  if (kind === "inbox:") return partyHref(name, params);
  return href(kind ? "rooms" : "topics", name, params);
}

/** The address that opens a message among its neighbours. */
export const messageHref = ({ stream, id }, params) => streamHref(stream, { at: id, ...params });
