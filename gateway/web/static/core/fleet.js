// The state of the fleet that all views share, kept current through `fleet.watch`.

import { SILENCE_SECONDS, call, sleep } from "./gateway.js";
import { loadStored, store } from "./storage.js";

export const OPERATOR = "operator";
const DEFAULT_PROJECT = "default";

const SHORTEST_PAUSE_MS = 150;
const LONGEST_PAUSE_MS = 1000;
const SESSIONS_AT_ONCE = 250;

/** The state of all projects. `project` is the one that the user has chosen, or empty for all. */
export const fleet = {
  isReadOnly: false,
  projects: [],
  project: "",
  sessions: new Map(),
  requests: [],
  needs: [],
  needCount: 0,
  dismissed: [],
  queues: [],
  rooms: [],
  jailed: [],
  unread: 0,
};

let sessionsByName = new Map();

const events = new EventTarget();

/** Call `refresh` now and after each relevant change, one call at a time. */
export function follow(signal, refresh, isRelevant = () => true) {
  let isRunning = false;
  let isStale = false;
  async function run() {
    isStale = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isStale && !signal.aborted) {
        isStale = false;
        await refresh();
      }
    } catch (error) {
      // The view's subject has just been deleted. The next change will tell the view so.
      if (!["unknown-target", "unknown-room"].includes(error.code)) throw error;
    } finally {
      isRunning = false;
    }
  }
  const onChange = ({ detail }) => (detail.everything || isRelevant(detail)) && run();
  events.addEventListener("change", onChange, { signal });
  run();
}

export const touchesSessions = (changes) => changes.sessions.length > 0;
export const touchesTheOperator = (changes) => changes.sessions.includes(OPERATOR);
export const touchesQueues = (changes) => changes.queues?.length > 0;
const touchesMail = (changes) => changes.streams.some((name) => name.startsWith("inbox:"));
export const touchesRooms = (changes) =>
  changes.rooms.length > 0 || changes.streams.some((name) => name.startsWith("room:"));

/** Start watching the fleet, and resolve once `fleet` has been filled. */
export function watchFleet() {
  watchForever();
  return new Promise((resolve) => events.addEventListener("change", resolve, { once: true }));
}

async function watchForever() {
  let version = "";
  for (;;) {
    try {
      // With a timeout even an idle daemon answers, so silence means a dead connection.
      const changes = await call("fleet.watch", { version, timeout: SILENCE_SECONDS / 2 });
      const started = performance.now();
      await update(changes);
      version = changes.version;
      events.dispatchEvent(new CustomEvent("change", { detail: changes }));
      // However busy the fleet, a page leaves most of the daemon's time to the agents.
      const pause = SHORTEST_PAUSE_MS + 4 * (performance.now() - started);
      await sleep(Math.min(pause, LONGEST_PAUSE_MS));
    } catch (error) {
      reportError(error);
      await sleep(LONGEST_PAUSE_MS);
    }
  }
}

/** Reload the parts of `fleet` that the changes affect. */
function update(changes) {
  const when = (touches) => changes.everything || touches(changes);
  return Promise.all([
    changes.everything && loadRole(),
    when(touchesTheOperator) && loadProjects(),
    when(touchesSessions) && loadSessions(changes),
    (when(touchesSessions) || touchesQueues(changes)) && loadNeeds(),
    when(touchesQueues) && everyPage("queue.list", "queues").then((all) => (fleet.queues = all)),
    when(touchesSessions) && loadList("requests", "request.list", { all: true }),
    when(touchesRooms) && loadList("rooms", "room.list"),
    when(touchesSessions) && loadList("jailed", "jail.list"),
    when(touchesMail) &&
      summaryOf(`inbox:${OPERATOR}`).then(({ unread }) => (fleet.unread = unread)),
  ]);
}

async function loadList(name, method, params) {
  fleet[name] = (await call(method, { ...params, all_projects: true }))[name];
}

async function loadRole() {
  fleet.isReadOnly = (await call("whoami")).role === "viewer";
}

async function loadProjects() {
  const made = (await call("project.list")).projects.map(({ name }) => name);
  fleet.projects = made.length ? [DEFAULT_PROJECT, ...made] : [];
  fleet.project = fleet.projects.includes(loadStored("project")) ? loadStored("project") : "";
}

async function loadNeeds() {
  const { needs_you, total, dismissed } = await call("status.needs");
  Object.assign(fleet, { needs: needs_you, needCount: total });
  fleet.dismissed = dismissed.map((need) => ({ ...need, isDismissed: true }));
}

async function loadSessions({ everything, sessions }) {
  const ids = sessions.filter((id) => id !== OPERATOR);
  if (everything || ids.length > SESSIONS_AT_ONCE) {
    const all = await everyPage("session.list", "sessions");
    fleet.sessions = new Map(all.map((session) => [session.id, session]));
  } else if (ids.length) {
    const found = (await call("session.list", { ids, all_projects: true })).sessions;
    for (const session of found) fleet.sessions.set(session.id, session);
    const existing = new Set(found.map(({ id }) => id));
    ids.filter((id) => !existing.has(id)).forEach(forget);
  }
  sessionsByName = new Map([...fleet.sessions.values()].map((one) => [one.name, one]));
}

/** Remove a deleted session, and pass its children to its parent. */
function forget(id) {
  const { parent_id } = fleet.sessions.get(id) ?? {};
  fleet.sessions.delete(id);
  for (const child of fleet.sessions.values())
    if (child.parent_id === id) child.parent_id = parent_id;
}

/** Return the items under `name` from every page of a listing, in all projects. */
export async function everyPage(method, name, params = {}) {
  const items = [];
  for (let more = true, cursor = ""; more;) {
    const page = await call(method, { ...params, cursor, all_projects: true });
    items.push(...page[name]);
    ({ more, cursor } = page);
  }
  return items;
}

/** Return a stream's `total` and the operator's `unread`. */
export async function summaryOf(stream) {
  const streams = await everyPage("msg.topics", "streams", { prefix: stream });
  return streams.find(({ name }) => name === stream) ?? { total: 0, unread: 0 };
}

export const nameOf = (id) => fleet.sessions.get(id)?.name ?? id;
export const sessionNamed = (name) => sessionsByName.get(name);
export const roomNamed = (name) => fleet.rooms.find((room) => room.name === name);
export const sessionsInProject = () =>
  [...fleet.sessions.values()].filter((s) => inProject(s.name));

export function chooseProject(project) {
  fleet.project = project;
  store("project", project);
}

/** Return whether any name is in the chosen project. Names are relative to the default one. */
export function inProject(...names) {
  const projectOf = (name) => {
    const [prefix, rest] = name.split("::");
    return rest !== undefined && fleet.projects.includes(prefix) ? prefix : DEFAULT_PROJECT;
  };
  const named = names.filter((name) => name !== OPERATOR);
  return !fleet.project || !named.length || named.map(projectOf).includes(fleet.project);
}

export function requestsInProject() {
  return fleet.requests.filter(({ asker_name, target_name }) => inProject(asker_name, target_name));
}
