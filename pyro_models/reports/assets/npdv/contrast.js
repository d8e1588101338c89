// What sets some rows apart from the rest: their words, their columns or their mean picture.

const STANDING_OUT = 10;
const total = (values) => values.reduce((sum, value) => sum + value, 0);

function wordCounts({ vocabulary, words, starts }, rows) {
  const counts = new Float64Array(vocabulary.length);
  for (const row of rows) for (let k = starts[row]; k < starts[row + 1]; k++) counts[words[k]]++;
  return counts;
}

/** The score of data/features/keywords.py, for two clusters: these rows and the rest. */
function keywordsOf(fit, rows) {
  const { vocabulary, prior_weight: weight } = fit.terms;
  const everywhere = (fit.wordTotals ??= wordCounts(fit.terms, fit.rows));
  const inside = wordCounts(fit.terms, rows);
  const prior = everywhere.map((count) => (weight * (count + 1)) / 2);
  const alone = total(inside) === total(everywhere) || vocabulary.length === 1;
  const allHere = total(inside) + total(prior);
  const allRest = total(everywhere) - total(inside) + total(prior);
  const scored = [];
  inside.forEach((count, k) => {
    if (!count) return;
    const [here, rest] = [count + prior[k], everywhere[k] - count + prior[k]];
    const odds = Math.log(here / (allHere - here)) - Math.log(rest / (allRest - rest));
    const score = alone ? count : odds / Math.sqrt(1 / here + 1 / rest);
    if (score > 0) scored.push({ word: vocabulary[k], score, distinctive: alone || odds > Math.LN2 });
  });
  scored.sort((a, b) => b.distinctive - a.distinctive || b.score - a.score);
  const phrases = standingPhrases(fit, inside);
  const listed = [];
  for (const { word } of scored) {
    const term = phrases.get(word)?.phrase ?? word;
    if (!listed.some((other) => other === term || overlap(other, term))) listed.push(term);
    if (listed.length === STANDING_OUT) break;
  }
  return listed;
}

/** For each word that seldom occurs without a phrase, the commonest such phrase. */
function standingPhrases(fit, inside) {
  const { vocabulary, phrase_share: share } = fit.terms;
  const numbers = (fit.termNumbers ??= new Map(vocabulary.map((term, k) => [term, k])));
  const phrases = new Map();
  vocabulary.forEach((phrase, k) => {
    if (inside[k] < 2 || !phrase.includes(" ")) return;
    for (const word of phrase.split(" ")) {
      const least = Math.max(share * inside[numbers.get(word)], phrases.get(word)?.count ?? 0);
      if (inside[k] > least) phrases.set(word, { phrase, count: inside[k] });
    }
  });
  return phrases;
}

function overlap(...terms) {
  const [a, b] = terms.map((term) => term.split(" "));
  return a.length > 1 && b.length > 1 && (a[0] === b[1] || a[1] === b[0]);
}

/** The mean over `rows` of each column, or of a function of it. Missing cells are left out. */
function columnMeans(array, rows, of = (value) => value) {
  const width = array.length / array.shape[0];
  const [sums, counts] = [new Float64Array(width), new Float64Array(width)];
  for (const row of rows) {
    for (let k = 0; k < width; k++) {
      const value = array[row * width + k];
      if (Number.isNaN(value)) continue;
      sums[k] += of(value, k);
      counts[k]++;
    }
  }
  return sums.map((sum, k) => sum / counts[k]);
}

/** The columns where the mean of `rows` is furthest from that of all, in standard deviations. */
function featuresOf(fit, rows) {
  const { names, values, categories } = fit.features;
  const mean = (fit.means ??= columnMeans(values, fit.rows));
  const variance = (fit.variances ??= columnMeans(values, fit.rows, (value, k) => (value - mean[k]) ** 2));
  return Array.from(columnMeans(values, rows), (value, k) => ({
    name: names[k],
    category: categories[k],
    alone: rows.length === 1,
    precision: values instanceof Float64Array ? 13 : 7,
    value,
    overall: mean[k],
    shift: (value - mean[k]) / Math.sqrt(variance[k]),
  }))
    .filter(({ shift }) => Number.isFinite(shift))
    .sort((a, b) => Math.abs(b.shift) - Math.abs(a.shift))
    .slice(0, STANDING_OUT);
}

/** The names of a row's missing cells. A category's is named once, and not for each of its values. */
function missingOf(fit, row) {
  const { names, values, categories } = fit.features;
  const missing = range(names.length).filter((k) => Number.isNaN(values[row * names.length + k]));
  return [...new Set(missing.map((k) => categories[k] || names[k]))];
}

/** The mean picture of at most a few hundred of `rows`: in colour if they have it, or dark on white. */
function picture(fit, rows, size = "plain") {
  const [, height, width, colours] = fit.pixels.shape;
  const stride = Math.ceil(rows.length / 400);
  const image = new ImageData(width, height);
  const sample = rows.filter((_, k) => k % stride === 0);
  const means = columnMeans(fit.pixels, sample);
  for (let k = 0; k < width * height; k++) {
    const colour = colours ? means.subarray(3 * k, 3 * k + 3) : Array(3).fill(255 - means[k]);
    image.data.set([...colour, 255], 4 * k);
  }
  const canvas = element(`canvas.picture.${size}`, { width, height });
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  return canvas;
}
