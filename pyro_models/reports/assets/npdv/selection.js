// The rows that a view selects. The address holds how they were chosen, so they follow the level of clusters.

const SURE = 0.9;
const TIED_TO_A_LEVEL = /^(cluster|cell|pair):/;

/** {title, rows}, with `cluster` if it is one and `wanted` if it is a search; or null for everything. */
function selectionOf(fit, view, sketch) {
  const chosen = view.q ? searched(fit, view.q) : picked(fit, view.show ?? "", sketch);
  const filter = filterOf(fit, view.only);
  if (!filter) return chosen;
  const title = `${filter.column.name} = ${filter.column.names[filter.code] || "missing"}`;
  const rows = (chosen?.rows ?? fit.rows).filter((row) => filter.column.codes[row] === filter.code);
  return { title: chosen ? `${chosen.title}, ${title}` : title, rows, wanted: chosen?.wanted, cluster: chosen?.cluster, filtered: true };
}

function filterOf(fit, text = "") {
  const [number, value] = text.split(":");
  const column = fit.columns[numberBelow(number, fit.columns.length)];
  const code = numberBelow(value, column?.names.length);
  return code === undefined ? null : { column, code, number };
}

function searched(fit, query) {
  const wanted = termPatterns(query);
  return { title: `“${query.replace(/^"([^"]*)"$/, "$1")}”`, rows: rowsMatching(fit, wanted), wanted };
}

/** `sketch(axes)` gives the rows' places in a plane of the map. */
function picked(fit, text, sketch) {
  const [kind, first, second] = text.split(":");
  const [k, other] = [first, second].map((number) => numberBelow(number, fit.clusters.length));
  if (kind === "unsure") {
    const rows = fit.unsure().sort((a, b) => fit.level.entropy[b] - fit.level.entropy[a]);
    return { title: "Below 90%", rows };
  }
  if (kind === "cluster" && k !== undefined) {
    const group = fit.groupOf(k);
    return { title: `Cluster ${group.join(" + ")}`, rows: fit.rowsOf(group), cluster: group[0] };
  }
  if (kind === "pair" && k !== undefined && other !== undefined) {
    return { title: `Clusters ${k} and ${other}`, rows: fit.rowsOf([k, other]), pair: [k, other] };
  }
  const code = numberBelow(second, fit.labels?.names.length);
  if (kind === "cell" && k !== undefined && code !== undefined) {
    const rows = fit.members[k].filter((row) => fit.labels.codes[row] === code);
    return { title: `Label ${fit.labels.names[code]} in cluster ${k}`, rows };
  }
  const node = numberBelow(first, fit.tree?.parents.length);
  if (kind === "node" && node !== undefined)
    return { title: `Node ${node} of the tree`, rows: fit.rowsUnder(node), node };
  if (kind === "region" && second) {
    const numbers = second.split(",").map(Number);
    const corners = range(numbers.length >> 1).map((corner) => numbers.slice(2 * corner, 2 * corner + 2));
    const [x, y] = sketch(planeOf(fit, first));
    return { title: "Selected region", rows: rowsWhere(fit, (row) => encloses(corners, [x[row], y[row]])) };
  }
  return null;
}

function planeOf(fit, text) {
  return (fit.embedding.shape[1] === 3 && ["0,2", "1,2"].includes(text) ? text : "0,1")
    .split(",")
    .map(Number);
}

/** A ray from a point inside a polygon crosses an odd number of its sides. */
function encloses(polygon, [x, y]) {
  let inside = false;
  let from = polygon.at(-1);
  for (const to of polygon) {
    const crosses = from[1] > y !== to[1] > y;
    if (crosses && x < from[0] + ((y - from[1]) * (to[0] - from[0])) / (to[1] - from[1])) inside = !inside;
    from = to;
  }
  return inside;
}
