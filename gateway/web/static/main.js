// The entry point: connects to the daemon, and shows the app or the signed-out page.

import { watchFleet } from "./core/fleet.js";
import { connect, connection } from "./core/gateway.js";
import { hasLink } from "./core/login.js";
import { clearStored } from "./core/storage.js";
import { connectionBanner, problems } from "./components/banners.js";
import { loading } from "./components/widgets.js";
import { signedOut } from "./views/signed-out.js";
import { shell } from "./shell.js";

const signedIn = new AbortController();
const app = document.createElement("div");
app.className = "app";
app.append(loading());
document.body.append(connectionBanner(), app, problems);

connection.addEventListener("change", () => {
  if (connection.state !== "signed-out") return;
  signedIn.abort();
  clearStored();
  document.title = "moot";
  app.replaceChildren(signedOut(connection.reason));
});

// Pasting a link into a tab that shows the app changes only the fragment, which loads nothing.
addEventListener("hashchange", () => hasLink() && location.reload());

connect();
await watchFleet();
app.replaceChildren(...shell(signedIn.signal));
