// The app's icons, as inline SVG.

import { svg } from "../core/dom.js";

const PATHS = {
  overview: "M6 16V11a6 6 0 0 1 12 0v5l2 2H4zM10 21h4",
  queues: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  scheduled: "M4 12a8 8 0 1 0 16 0a8 8 0 1 0-16 0M12 8v4l3 2",
  usage: "M4 20h16M7 16v-4M12 16V5M17 16V9",
  hosts: "M4 5h16v6H4zM4 14h16v6H4zM7.5 8h.01M7.5 17h.01",
  more: "M4 7h16M4 12h16M4 17h16",
  sessions: "M4 4h7v5H4zM14 11h6v4h-6zM14 17h6v4h-6zM7.5 9v10H14M7.5 13H14",
  inbox: "M4 13l2.5-8h11l2.5 8v6H4zM4 13h5l1 2.5h4l1-2.5h5",
  requests: "M6 4h12M6 20h12M8 4v4l8 8v4M16 4v4l-8 8v4",
  rooms: "M3 5h13v9H9l-3 3v-3H3zM19 9h2v9h-2v3l-3-3h-4v-1",
  topics: "M10 4L8 20M16 4l-2 16M5 9h15M4 15h15",
  jail: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3M12 14.5v2",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M15.5 15.5L20 20",
  back: "M15 5l-7 7l7 7",
  fold: "M8 10l4 4l4-4",
  arrow: "M5 12h14M14 7l5 5l-5 5",
  down: "M12 5v14M7 14l5 5l5-5",
  check: "M5 13l4 4L19 7",
  automated: "M13 3L5 13.5h6L10 21l9-11h-6z",
  keyboard: "M3 7h18v11H3zM7 11h.01M12 11h.01M17 11h.01M8 14.5h8",
  leave: "M10 5H5v14h5M10 12h10M16 8l4 4l-4 4",
};

export function icon(name) {
  const frame = { viewBox: "0 0 24 24", "aria-hidden": "true" };
  return svg("svg.icon", frame, svg("path", { d: PATHS[name] }));
}
