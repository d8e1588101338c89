// The findings of reports/npdv/findings.py, at one level of clusters.

/** The rows at which `test` holds. */
const rowsWhere = (fit, test) => fit.rows.filter(test);

class Fit {
  constructor(findings) {
    Object.assign(this, findings);
    this.rows = range(this.ids.length);
    this.setLevel(this.fitted_level);
  }

  setLevel(index) {
    this.level = this.levels[index];
    this.clusters = this.level.clusters;
    this.members = this.clusters.map(() => []);
    for (const row of this.rows) if (this.isMember(row)) this.members[this.clusterOf(row)].push(row);
    this.colours = this.inheritedColours();
  }

  /** The largest part of a fitted cluster keeps its colour, so the map stays familiar between levels. */
  inheritedColours() {
    const fitted = this.levels[this.fitted_level];
    const taken = new Set();
    let spare = fitted.clusters.length;
    return this.members.map((rows) => {
      const [[parent]] = tally(rows, (row) => this.clusterOf(row, fitted));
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

  /** Rows whose text has every word of the query, or whose id holds it. With no texts, labels count too. */
  search(query) {
    this.lowered ??= this.texts?.map((text) => text.toLowerCase());
    const wanted = query.toLowerCase();
    const words = wanted.split(/\s+/);
    const named = (name) => (/^\d+$/.test(name) ? name === wanted : name.toLowerCase().includes(wanted));
    const inText = (row) => this.lowered && words.every((word) => this.lowered[row].includes(word));
    const byLabel = (row) => !this.texts && named(this.labelOf(row));
    return rowsWhere(this, (row) => inText(row) || named(this.ids[row]) || byLabel(row));
  }

  /** The `count` rows of highest value, leaving out empty ones. */
  highest(values, count) {
    return rowsWhere(this, (row) => !this.empty[row])
      .sort((a, b) => values[b] - values[a])
      .slice(0, count);
  }

  /** A header, then a line for each of `rows`. */
  table(rows) {
    const columns = [
      ["id", (row) => this.ids[row]],
      ...range(this.embedding.shape[1]).map((k) => ["xyz"[k], (row) => rowOf(this.embedding, row)[k]]),
      ["cluster", (row) => this.clusterOf(row)],
      ["probability", (row) => this.chances(row)[0][1]],
      ["entropy", (row) => this.level.entropy[row]],
      ["outlier_score", (row) => this.outlier[row]],
      this.labels && ["label", (row) => this.labelOf(row)],
      this.texts && ["text", (row) => this.texts[row]],
      ...this.others.map(({ name, cells }) => [name, (row) => cells[row]]),
    ].filter(Boolean);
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
