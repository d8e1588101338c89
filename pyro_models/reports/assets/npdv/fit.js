// The findings of reports/npdv/findings.py, at one level of clusters.

/** The rows at which `test` holds. */
const rowsWhere = (fit, test) => fit.rows.filter(test);

class Fit {
  constructor(findings) {
    Object.assign(this, findings);
    this.rows = range(this.ids.length);
  }

  /** `edits` are names by the fitted clusters' numbers. They show at that level only. */
  setLevel(index, edits = {}) {
    Object.assign(this, { level: this.levels[index], isFitted: index === this.fitted_level, edits });
    this.clusters = this.level.clusters;
    this.members = this.clusters.map(() => []);
    for (const row of this.rows) if (this.isMember(row)) this.members[this.clusterOf(row)].push(row);
    this.colours = this.inheritedColours().map((_, k, colours) => colours[this.groupOf(k)[0]]);
  }

  /** Tells these fitted clusters from those of another fit, or of this one after `npdv edit`. */
  checksum() {
    const fitted = this.levels[this.fitted_level];
    return (this.sum ??= this.rows.reduce((sum, row) => (Math.imul(sum, 31) + this.clusterOf(row, fitted)) >>> 0, 1));
  }

  givenName(k) {
    return (this.isFitted ? this.edits[k] : undefined) ?? this.clusters[k].given_name;
  }

  /** The user's name, or else the first keywords. */
  nameOf(k) {
    return this.givenName(k) || this.clusters[k].short_name;
  }

  /** The clusters that the edits have merged with `k`, and `k` itself. */
  groupOf(k) {
    const name = this.givenName(k);
    const typed = this.isFitted && name && Object.values(this.edits).includes(name);
    return typed ? range(this.clusters.length).filter((other) => this.givenName(other) === name) : [k];
  }

  /** The first cluster of each group. */
  leaders() {
    return range(this.clusters.length).filter((k) => this.groupOf(k)[0] === k);
  }

  hasMerges() {
    return this.leaders().length < this.clusters.length;
  }

  rowsOf(clusters) {
    return clusters.flatMap((k) => this.members[k]).sort((a, b) => a - b);
  }

  similarity(a, b) {
    return this.level.similarity[a * this.clusters.length + b];
  }

  childrenOf(node) {
    if (!this.children) {
      this.children = Array.from(this.tree.parents, () => []);
      this.tree.parents.forEach((parent, child) => child && this.children[parent].push(child));
    }
    return this.children[node];
  }

  leavesUnder(node) {
    const [leaves, waiting] = [[], [node]];
    while (waiting.length) {
      const children = this.childrenOf((node = waiting.pop()));
      if (children.length) waiting.push(children[1], children[0]);
      else leaves.push(node);
    }
    return leaves;
  }

  rowsUnder(node) {
    if (!this.leafRows) {
      this.leafRows = Array.from(this.tree.parents, () => []);
      for (const row of this.rows) if (this.isMember(row)) this.leafRows[this.tree.leaf[row]].push(row);
    }
    return this.leavesUnder(node)
      .flatMap((leaf) => this.leafRows[leaf])
      .sort((a, b) => a - b);
  }

  /** By where each cluster's largest leaf is, so that similar ones are side by side. */
  inTreeOrder(clusters) {
    const leaves = this.leavesUnder(0);
    const places = this.members.map((rows) =>
      leaves.indexOf(tally(rows, (row) => this.tree.leaf[row])[0]?.[0]),
    );
    return clusters.sort((a, b) => places[a] - places[b]);
  }

  probabilityOf(row) {
    return this.level.probabilities[row * this.level.probabilities.shape[1]];
  }

  unsure() {
    return rowsWhere(this, (row) => this.probabilityOf(row) < SURE);
  }

  /** The largest part of a fitted cluster keeps its colour, so the map stays familiar between levels. */
  inheritedColours() {
    const fitted = this.levels[this.fitted_level];
    const taken = new Set();
    let spare = fitted.clusters.length;
    return this.members.map((rows) => {
      const [[parent] = [0]] = tally(rows, (row) => this.clusterOf(row, fitted));
      const number = taken.has(parent) ? spare++ : parent;
      taken.add(parent);
      return this.palette[number % this.palette.length];
    });
  }

  /** Empty rows are in no cluster, unless the model is one that counted them. */
  isMember(row) {
    return !this.empty[row] || this.clusters[this.clusterOf(row)].empty > 0;
  }

  clusterOf(row, level = this.level) {
    return level.likeliest[row * level.likeliest.shape[1]];
  }

  /** [cluster, probability] for the likeliest few. */
  chances(row) {
    const probabilities = rowOf(this.level.probabilities, row);
    return Array.from(rowOf(this.level.likeliest, row), (k, rank) => [k, probabilities[rank]]);
  }

  labelOf(row) {
    return this.labels ? this.labels.names[this.labels.codes[row]] : "";
  }

  /** The `count` rows of highest value, leaving out empty ones. */
  highest(values, count) {
    return rowsWhere(this, (row) => !this.empty[row])
      .sort((a, b) => values[b] - values[a])
      .slice(0, count);
  }

  /** A header, then a line for each of `rows`. */
  table(rows) {
    const names = this.clusters.map((_, k) => this.nameOf(k));
    const columns = [
      ["id", (row) => this.ids[row]],
      ...range(this.embedding.shape[1]).map((k) => ["xyz"[k], (row) => rowOf(this.embedding, row)[k]]),
      ["level", () => this.level.resolution],
      ["cluster", (row) => this.clusterOf(row)],
      ["name", (row) => names[this.clusterOf(row)]],
      ["probability", (row) => this.chances(row)[0][1]],
      ["empty", (row) => this.empty[row]],
      ["entropy", (row) => this.level.entropy[row]],
      ["outlier_score", (row) => this.outlier[row]],
      this.labels && ["label", (row) => this.labelOf(row)],
      this.texts && ["text", (row) => this.texts[row]],
    ].filter(Boolean);
    for (let { name, cells } of this.others) {
      while (columns.some(([taken]) => taken === name)) name += "_input";
      columns.push([name, (row) => cells[row]]);
    }
    return [columns.map(([name]) => name), ...rows.map((row) => columns.map(([, cell]) => cell(row)))];
  }
}

/** One entry of a flat array's first axis. */
function rowOf(array, row) {
  const width = array.length / array.shape[0];
  return array.subarray(row * width, (row + 1) * width);
}

/** [key, count], the most frequent first. */
function tally(rows, keyOf) {
  const counts = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]);
}
