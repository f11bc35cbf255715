// The entry point: connects to the daemon, and shows the app or the signed-out page.

import { fill, h } from "./core/dom.js";
import { watchFleet } from "./core/fleet.js";
import { connect, connection } from "./core/gateway.js";
import { hasLink } from "./core/login.js";
import { clearStored } from "./core/storage.js";
import { loading } from "./components/widgets.js";
import { shell } from "./shell.js";

const signedIn = new AbortController();
const banner = h("div.banner", { role: "status" });
const app = h("div.app", loading());
const problems = h("div.problems", { role: "alert" }); // shows the latest unhandled error
document.body.append(banner, app, problems);

function showError(error) {
  const dismiss = h("button", { type: "button", onclick: () => fill(problems) }, "Dismiss");
  fill(problems, h("span", error.message), dismiss);
}

addEventListener("error", ({ error }) => error && showError(error));
addEventListener("unhandledrejection", ({ reason }) => showError(reason));

function signedOutPage(reason) {
  const { hostname, origin } = location;
  return h(
    "main.signed-out",
    h("img", { src: "icon.svg", alt: "", width: 56, height: 56 }),
    h("h1", "Sign in to moot"),
    reason && h("p.failure", reason),
    h("p", "Run this where the daemon runs, and open the link that it prints."),
    h("code", hostname === "127.0.0.1" ? "moot web" : `moot web --origin ${origin}`),
  );
}

connection.addEventListener("change", () => {
  const advice = "What you see may be out of date. What you send will go when it is back.";
  const isCutOff = connection.state === "reconnecting";
  fill(banner, isCutOff && [h("strong", "Reconnecting to the daemon…"), " ", advice]);
  if (connection.state !== "signed-out") return;
  signedIn.abort();
  clearStored();
  document.title = "moot";
  app.replaceChildren(signedOutPage(connection.reason));
});

// Pasting a link into a tab that shows the app changes only the fragment, which loads nothing.
addEventListener("hashchange", () => hasLink() && location.reload());

connect();
await watchFleet();
app.replaceChildren(...shell(signedIn.signal));
