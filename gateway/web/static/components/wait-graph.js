// The graph of who waits on whom. Each party is on a grid, to the left of those it waits on.

import { h, svg } from "../core/dom.js";
import { OPERATOR, fleet } from "../core/fleet.js";
import { partyHref } from "../core/routes.js";
import { dot, stateLabel, toneOf } from "./session.js";

// Horizontally, a column is 100 units and stretches with the page. Vertically, a unit is a pixel.
const COLUMN = 100;
const NODE_WIDTH = 76;
const ROW = 68;
const NODE_HEIGHT = 46;
const MOST_REQUESTS = 24;

/** Draw the graph. If there are many requests it draws only some, the stuck ones first. */
export function waitGraph(requests) {
  const isCut = requests.length > MOST_REQUESTS;
  const worstFirst = requests.toSorted((a, b) => b.notices.length - a.notices.length);
  const { nodes, edges } = layOut(isCut ? worstFirst.slice(0, MOST_REQUESTS) : requests);
  const columns = Math.max(...nodes.map(({ column }) => column)) + 1;
  const rows = Math.max(...nodes.map(({ row }) => row)) + 1;
  const width = (columns - 1) * COLUMN + NODE_WIDTH;
  const across = (units) => `${(100 * units) / width}%`;
  const frame = { viewBox: `0 0 ${width} ${rows * ROW}`, preserveAspectRatio: "none" };
  const at = ([x, y]) => ({ "--x": across(x), "--y": `${y}px` });
  const size = {
    "--columns": columns,
    "--height": `${rows * ROW}px`,
    "--node-width": across(NODE_WIDTH),
    "--node-height": `${NODE_HEIGHT}px`,
  };
  const curves = edges.map(curve);
  const line = ({ points: [start, ...rest], tone }) =>
    svg(`path.${tone}`, { d: `M${start}C${rest.join(" ")}` });
  return h(
    "figure.graph",
    { "aria-label": "Who waits on whom" },
    h(
      "div.canvas",
      size,
      svg("svg", { ...frame, "aria-hidden": "true" }, curves.map(line)),
      curves.map(({ points, heading, tone }) => h(`span.tip.${heading}.${tone}`, at(points[3]))),
      nodes.map((node) => party(node, at(centreLeft(node)))),
    ),
    h(
      "figcaption",
      h("span", "waits on"),
      edges.some(({ isStuck }) => isStuck) && h("span.stuck", "waits, and no answer can come now"),
      isCut && h("p", `${MOST_REQUESTS} of ${requests.length.toLocaleString()} requests`),
    ),
  );
}

const centreLeft = ({ column, row }) => [column * COLUMN, (row + 0.5) * ROW];

/** Return an edge's four Bézier points, and the `heading` of its arrow. */
function curve({ from, to, closesCycle, isStuck }) {
  const tone = isStuck ? "stuck" : "";
  const [[x1, y1], [x2, y2]] = [from, to].map(centreLeft);
  if (closesCycle || (from.row === to.row && to.column > from.column + 1)) {
    // The edge avoids the nodes in between: a backward edge goes below, a forward edge above.
    const side = closesCycle ? 1 : -1;
    const point = (x, y, out) => [x + NODE_WIDTH / 2, y + side * (NODE_HEIGHT / 2 + out)];
    const points = [point(x1, y1, 0), point(x1, y1, 20), point(x2, y2, 24), point(x2, y2, 0)];
    return { points, tone, heading: closesCycle ? "up" : "down" };
  }
  const bend = x2 - (COLUMN - NODE_WIDTH) * 0.7;
  const points = [
    [x1 + NODE_WIDTH, y1],
    [bend + 8, y1],
    [bend - 4, y2],
    [x2, y2],
  ];
  return { points, tone, heading: "right" };
}

function party({ id, name, out }, position) {
  const session = fleet.sessions.get(id);
  const [tone, state] = session
    ? [toneOf(session), stateLabel(session)]
    : id === OPERATOR
      ? ["person", "You"]
      : ["ended", "Deleted"];
  const waits = out.map(({ to }) => to.name).join(", ");
  return h(
    `a.party.${tone}`,
    { href: partyHref(id), title: name, ...position },
    h("strong", name),
    h("span", dot(tone), state),
    waits && h("span.visually-hidden", `waits on ${waits}`),
  );
}

/** Return `nodes`, each with a `column` and `row`, and `edges`, each with a `closesCycle` flag. */
function layOut(requests) {
  const nodes = new Map();
  const edges = new Map();
  const node = (id, name) => nodes.get(id) ?? nodes.set(id, { id, name, out: [] }).get(id);
  for (const request of requests) {
    const from = node(request.asker_id, request.asker_name);
    const to = node(request.target_id, request.target_name);
    const pair = `${from.id} ${to.id}`;
    if (!edges.has(pair)) from.out.push(edges.set(pair, { from, to }).get(pair));
    edges.get(pair).isStuck ||= request.notices.length > 0;
    to.isAsked = true;
  }
  const all = [...nodes.values()];
  placeInColumns(placeInRows([...all.filter((party) => !party.isAsked), ...all]));
  return { nodes: all, edges: [...edges.values()] };
}

/** Give each chain of waits a row. Return the nodes with each asker before its targets. */
function placeInRows(starts) {
  const ordered = [];
  const path = new Set();
  let row = 0;
  function visit(node) {
    node.row = row;
    path.add(node);
    for (const edge of node.out) {
      edge.closesCycle = path.has(edge.to);
      if (edge.to.row === undefined) visit(edge.to);
    }
    if (row === node.row) row++;
    path.delete(node);
    ordered.unshift(node);
  }
  for (const node of starts) if (node.row === undefined) visit(node);
  return ordered;
}

function placeInColumns(ordered) {
  for (const node of ordered) {
    node.column ??= 0;
    for (const { to, closesCycle } of node.out) {
      if (!closesCycle) to.column = Math.max(to.column ?? 0, node.column + 1);
    }
  }
}
