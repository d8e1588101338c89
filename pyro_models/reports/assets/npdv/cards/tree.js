// The cluster tree, from the root to a few splits past the slider's clusters.

const [TREE_LINE, TREE_WIDTH, FURTHER_SPLITS] = [24, 100, 4];

class TreeCard extends Card {
  constructor(fit, actions) {
    super("tree", fit, actions, fit.tree?.parents.length > 1);
  }

  content(view) {
    const { fit, actions } = this;
    const { splits } = fit.tree;
    const opened = Math.min(fit.clusters.length - 1 + FURTHER_SPLITS, (splits.length - 1) / 2);
    const [tips, forks, lines] = [[], [], []];
    /** Tips are at height 0, and a fork is one above the higher of its two sides. */
    const place = (node) => {
      if (node >= opened) return { node, height: 0, y: TREE_LINE * (tips.push(node) - 0.5) };
      const sides = fit.childrenOf(node).map(place);
      const fork = { node, sides, height: 1 + Math.max(...sides.map(({ height }) => height)) };
      fork.y = (sides[0].y + sides[1].y) / 2;
      forks.push(fork);
      return fork;
    };
    const tallest = place(0).height;
    const x = ({ height }) => TREE_WIDTH * (1 - height / (tallest + 0.4));
    const button = (kind, node, properties, ...content) => {
      const ariaCurrent = view.show === `node:${node}`;
      const made = element(
        kind,
        { onclick: () => actions.select(`node:${node}`), ariaCurrent, ...properties },
        ...content,
      );
      made.dataset.node = node;
      return made;
    };
    const knots = forks.map((fork) => {
      for (const side of fork.sides)
        lines.push(shape("path", { d: `M${x(fork)},${fork.y}V${side.y}H${x(side)}` }));
      const style = `left: ${x(fork)}%; top: ${fork.y}px; --share: ${splits[fork.node]}`;
      const title = `Node ${fork.node}: its two sides are different clusters with probability ${percent(splits[fork.node])}`;
      const kind = splits[fork.node] > 0.55 ? "button.fork.dark" : "button.fork";
      return button(kind, fork.node, { style, title }, `${Math.round(100 * splits[fork.node])}`);
    });
    const ends = tips.map((node) => {
      const rows = fit.rowsUnder(node);
      const [[k, held] = [0, 0]] = tally(rows, (row) => fit.clusterOf(row));
      const part = held < 0.9 * fit.members[k].length && element("span.aside", {}, "part of ");
      const about = rows.length
        ? [clusterDot(fit, k), words(part, element("b", {}, `${k} `), clusterWords(fit, k))]
        : words("no point");
      return button("button.line", node, {}, about, element("span.figure", {}, whole(rows.length)));
    });
    const height = TREE_LINE * tips.length;
    const branches = shape("svg", {
      viewBox: `0 0 ${TREE_WIDTH} ${height}`,
      preserveAspectRatio: "none",
      height,
    });
    branches.append(...lines);
    const drawing = element(
      "div.branches",
      { style: `min-width: ${14 * tallest}px` },
      branches,
      knots.reverse(),
    );
    return element("div.tree", {}, drawing, element("div.tips", {}, ends));
  }
}
