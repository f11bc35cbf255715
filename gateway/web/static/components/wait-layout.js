// Places the parties to open requests on a grid, each to the left of those it waits on.

/** Return `nodes`, each with a `column` and `row`, and `edges`, each with a `closesCycle` flag. */
export function layOut(requests) {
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
