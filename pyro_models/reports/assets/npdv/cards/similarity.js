// The probability that a row of one cluster and a row of another share a cluster, over draws of the partition.

const MOST_SIMILAR = 80;
const MOST_WRITTEN = 14;

class SimilarityCard extends Card {
  constructor(fit, actions) {
    super("similarity", fit, actions, fit.tree?.parents.length > 1);
  }

  content() {
    const { fit, actions } = this;
    const order = fit.inTreeOrder(range(Math.min(MOST_SIMILAR, fit.clusters.length)));
    const written = order.length <= MOST_WRITTEN;
    const cell = (a, b) => {
      const share = fit.similarity(a, b);
      const title = `${a} ${fit.nameOf(a)}\n${b} ${fit.nameOf(b)}\n${percent(share)}`;
      const onclick = () => actions.select(a === b ? `cluster:${a}` : `pair:${a}:${b}`);
      const properties = { onclick, title, ariaLabel: title, style: `--share: ${share}` };
      return element(
        share > 0.55 ? "button.dark" : "button",
        properties,
        written && share >= 0.005 && `${Math.round(100 * share)}`,
      );
    };
    const heading = (k) => element("span", { title: fit.nameOf(k) }, `${k}`);
    const grid = element(
      written ? "div.matrix.written" : "div.matrix",
      { style: `--count: ${order.length}` },
      element("span"),
      order.map(heading),
      order.map((a) => [heading(a), ...order.map((b) => cell(a, b))]),
    );
    const note =
      fit.clusters.length > order.length && element("p.hint", {}, `The first ${order.length} clusters.`);
    return [grid, note].filter(Boolean);
  }
}
