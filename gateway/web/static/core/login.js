// Signing in and out. The token is kept in localStorage, which belongs to one port, whereas a
// cookie would be sent to every port of the host.

const TOKEN = "moot.token";
const WANTED = "moot.wanted";
const LINK = "#link=";

export class SignedOut extends Error {}

export const hasLink = () => location.hash.startsWith(LINK);

let link = hasLink() ? location.hash.slice(LINK.length) : "";
if (hasLink()) {
  history.replaceState(null, "", location.pathname + (localStorage.getItem(WANTED) ?? ""));
  localStorage.removeItem(WANTED);
}

/** Return a fresh token. A used link does not matter if the browser is already signed in. */
export async function signIn() {
  const kept = localStorage.getItem(TOKEN);
  const token = (await exchange(link)) ?? (await exchange(kept));
  if (!token) {
    // Save the address of an alert's link, so that it opens after signing in, even in another tab.
    if (location.hash.startsWith("#/overview/")) localStorage.setItem(WANTED, location.hash);
    if (link) throw new SignedOut("That link has been used, or has expired.");
    throw new SignedOut(kept ? "This browser has been signed out." : "");
  }
  link = "";
  localStorage.setItem(TOKEN, token);
  return token;
}

export function signOut() {
  localStorage.removeItem(TOKEN);
  clearAndReload();
}

function clearAndReload() {
  sessionStorage.clear();
  history.replaceState(null, "", location.pathname);
  location.reload();
}

addEventListener("storage", ({ key, newValue }) => key === TOKEN && !newValue && clearAndReload());

// Exchange a secret for a token over HTTP. A page is never told why a WebSocket was refused, so
// only this can tell a bad token from an absent daemon.
async function exchange(secret) {
  if (!secret) return null;
  const response = await fetch("v1/login", {
    method: "POST",
    headers: { Authorization: `Bearer ${secret}` },
    signal: AbortSignal.timeout(10_000),
  });
  if (response.status === 401) return null;
  const { token, error } = await response.json();
  if (response.status === 403) throw new SignedOut(error);
  if (!token) throw new Error(error);
  return token;
}
