// Where the reader is: `#/SECTION/NAME`.

import { OPERATOR } from "./fleet.js";

export function href(section, name = "") {
  return `#/${section}${name && `/${encodeURIComponent(name)}`}`;
}

export function currentRoute() {
  const [, section = "", name = ""] = location.hash.split("/");
  try {
    return { section, name: decodeURIComponent(name) };
  } catch {
    return { section, name };
  }
}

export function partyHref(id) {
  return id === OPERATOR ? href("inbox") : href("sessions", id);
}
