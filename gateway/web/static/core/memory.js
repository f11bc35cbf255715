// What a tab keeps through Back, outages and reloads, until the browser is signed out.

const PREFIX = "moot.kept.";

const values = new Map(
  Object.entries(sessionStorage)
    .filter(([key]) => key.startsWith(PREFIX))
    .map(([key, json]) => [key.slice(PREFIX.length), JSON.parse(json)]),
);

export const recall = (key) => values.get(key);

/** `undefined` forgets it. */
export function remember(key, value) {
  sessionStorage.removeItem(PREFIX + key);
  if (value === undefined) return void values.delete(key);
  values.set(key, value);
  try {
    sessionStorage.setItem(PREFIX + key, JSON.stringify(value));
  } catch {
    // What is too large for the browser's store lasts until the next reload.
  }
}

export function forgetAll() {
  values.clear();
  sessionStorage.clear();
}
