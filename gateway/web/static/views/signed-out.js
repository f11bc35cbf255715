// The page that tells a signed-out user how to sign in.

import { h } from "../core/dom.js";

export function signedOut(reason) {
  return h(
    "main.signed-out",
    h("img", { src: "icon.svg", alt: "", width: 56, height: 56 }),
    h("h1", "Sign in to moot"),
    reason && h("p.failure", reason),
    h("p", "Run this where the daemon runs, and open the link that it prints."),
    h("code", commandFor(location)),
  );
}

function commandFor({ hostname, origin }) {
  return hostname === "127.0.0.1" ? "moot web" : `moot web --origin ${origin}`;
}
