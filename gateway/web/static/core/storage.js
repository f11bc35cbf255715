// Values that a tab keeps across navigation, outages and reloads, until the browser signs out.

const PREFIX = "moot.kept.";

const values = new Map(
  Object.entries(sessionStorage)
    .filter(([key]) => key.startsWith(PREFIX))
    .map(([key, json]) => [key.slice(PREFIX.length), JSON.parse(json)]),
);

export const loadStored = (key) => values.get(key);

/** Store a value, or delete it if it is `undefined`. */
export function store(key, value) {
  sessionStorage.removeItem(PREFIX + key);
  if (value === undefined) return void values.delete(key);
  values.set(key, value);
  try {
    sessionStorage.setItem(PREFIX + key, JSON.stringify(value));
  } catch {
    // A value that is too large for sessionStorage is kept in memory until the next reload.
  }
}

export function clearStored() {
  values.clear();
  sessionStorage.clear();
}
