// Ways to colour the map. Each gives `colours`, the number of each row's colour, and a `legend` of elements.
// A saved picture has the `title` and the `key`, which is [colour, text] pairs.

const SHADES = 16;
const MAX_LEGEND = 60;
const MAX_MAPPED_COLUMNS = 300;
const LOG_SPAN = 100;
const LEAST_PART = 0.2;

const option = (value, text) => element("option", { value }, text);
const optionGroup = (label, options) => options.length > 0 && element("optgroup", { label }, options);
const isLabel = (fit, number) => Boolean(fit.labels) && number === 0;

function colouringOptions(fit) {
  const others = fit.columns.map(({ name }, k) => !isLabel(fit, k) && option(`column:${k}`, name));
  const mapped = fit.features?.names
    .slice(0, MAX_MAPPED_COLUMNS)
    .map((name, k) => option(`feature:${k}`, name));
  return [
    option("cluster", "Cluster"),
    fit.labels && option("label", "Label"),
    option("entropy", "Entropy"),
    option("outlier", "Outlier score"),
    fit.spread && option("spread", "Map uncertainty"),
    optionGroup("Other columns", others.filter(Boolean)),
    optionGroup("Mapped columns", mapped ?? []),
  ].filter(Boolean);
}

function filterOptions(fit) {
  return fit.columns.map(({ name, names }, k) =>
    optionGroup(
      name,
      names.map((value, code) => option(`${k}:${code}`, `${name} = ${value || "missing"}`)),
    ),
  );
}

function colouring(fit, name, actions) {
  const [kind, number] = name.split(":");
  switch (kind) {
    case "label":
    case "column":
      return byColumn(fit, Number(number ?? 0), actions);
    case "feature": {
      const { names, values } = fit.features;
      const cells = Float64Array.from(fit.rows, (row) => values[row * names.length + Number(number)]);
      return between(fit, cells, names[number], quantiles(cells, 0.005, 0.995));
    }
    case "entropy":
      return byEntropy(fit);
    case "outlier":
      return between(fit, fit.outlier, "Outlier score in nats above the median", [
        0,
        ...quantiles(fit.outlier, 0.995),
      ]);
    case "spread":
      return between(fit, fit.spread, "Standard deviation of the position", [
        0,
        ...quantiles(fit.spread, 0.995),
      ]);
    default:
      return {
        colours: [...fit.colours, MUTED],
        numberOf: (row) => (fit.isMember(row) ? fit.clusterOf(row) : fit.colours.length),
        legend: [],
      };
  }
}

/** Numbers and dates go along the ramp. Clicking a value in the legend filters by it. */
function byColumn(fit, number, actions) {
  const { name, names, codes, ordered } = fit.columns[number];
  const last = Math.max(1, names.filter(Boolean).length - 1);
  const colourOf = (code) =>
    ordered && !isLabel(fit, number) ? shade(fit, code / last) : fit.palette[code % fit.palette.length];
  const own = names.map((value, code) => (value === "" ? MUTED : colourOf(code)));
  const colours = [...new Set(own)];
  const numbers = own.map((colour) => colours.indexOf(colour));
  const key = names.slice(0, MAX_LEGEND).map((value, code) => [own[code], value || "missing"]);
  const legend = key.map(([colour, text], code) =>
    element("button.line", { onclick: () => actions.only(`${number}:${code}`) }, dot(colour), words(text)),
  );
  if (names.length > MAX_LEGEND) legend.push(`and ${whole(names.length - MAX_LEGEND)} more`);
  return { colours, numberOf: (row) => numbers[codes[row]], legend, title: name, key };
}

/** Where most points are sure, only a log scale tells the others apart. */
function byEntropy(fit) {
  const { entropy } = fit.level;
  const [low, median, highest] = quantiles(entropy, 0.005, 0.5, 0.995);
  const high = Math.max(highest, 0.01);
  if (median > high / 10) return between(fit, entropy, "Assignment entropy in nats", [low, high]);
  const share = (row) => 1 + Math.log(entropy[row] / high) / Math.log(LOG_SPAN);
  return shaded(fit, share, "Assignment entropy in nats, on a log scale", high / LOG_SPAN, high);
}

/** A drawn cluster has the colour of the largest cluster whose bulk it holds, or else a new one. */
function byDraw(fit, number) {
  const labels = rowOf(fit.tree.draws, number);
  const holds = range(extent(labels)[1] + 1).map(() => []);
  const splits = [];
  for (const k of fit.leaders()) {
    const rows = fit.rowsOf(fit.groupOf(k));
    const [bulk, second] = tally(rows, (row) => labels[row]);
    holds[bulk?.[0]]?.push(k);
    if (second?.[1] >= LEAST_PART * rows.length) splits.push(k);
  }
  const spare = fit.palette.filter((colour) => !fit.colours.includes(colour));
  const colours = holds.map(([k], drawn) => fit.colours[k] ?? spare.shift() ?? fit.palette[drawn % fit.palette.length]);
  const merges = holds.filter((held) => held.length > 1).map((held) => held.join("+"));
  const changes = [
    merges.length && `merges ${merges.join(", ")}`,
    splits.length && `splits ${splits.join(", ")}`,
  ];
  const told = changes.filter(Boolean).join(", and ") || "neither merges nor splits any";
  const title = `Draw ${number + 1} has ${counted(holds.length, "cluster")}. Of those listed, it ${told}.`;
  return {
    colours: [...colours, MUTED],
    numberOf: (row) => (fit.isMember(row) ? labels[row] : colours.length),
    legend: [element("span", { id: "draw-changes" }, title)],
    title: `Draw ${number + 1} from the posterior`,
  };
}

/** A scale ends inside the few most extreme values, which would leave all others alike. */
function quantiles(values, ...shares) {
  const sorted = values.filter(Number.isFinite).sort();
  return shares.map((share) => sorted[Math.round(share * (sorted.length - 1))] ?? 0);
}

function between(fit, values, title, [low, high]) {
  const top = high > low ? high : low + 1;
  return shaded(fit, (row) => (values[row] - low) / (top - low), title, low, top);
}

function shade(fit, share) {
  const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  const at = share * (fit.ramp.length - 1);
  const [from, to] = [fit.ramp[Math.floor(at)], fit.ramp[Math.ceil(at)]].map(channels);
  return `rgb(${from.map((value, k) => Math.round(value + (at % 1) * (to[k] - value)))})`;
}

/** A row with no value is grey, and lies beneath. */
function shaded(fit, shareOf, title, low, high) {
  const shades = range(SHADES).map((step) => shade(fit, step / (SHADES - 1)));
  const ramp = element("span.ramp", { style: `background: linear-gradient(to right, ${fit.ramp})` });
  const ends = [`≤ ${grouped(low, 2)}`, `≥ ${grouped(high, 2)}`];
  const numberOf = (row) => {
    const share = shareOf(row);
    return Number.isNaN(share) ? 0 : 1 + Math.max(0, Math.min(SHADES - 1, Math.floor(SHADES * share)));
  };
  return {
    colours: [MUTED, ...shades],
    numberOf,
    legend: [element("span.aside", {}, title), element("span", {}, ends[0]), ramp, ends[1]],
    title,
    key: [[null, ends[0]], ...shades.map((colour, step) => [colour, step === SHADES - 1 ? ends[1] : ""])],
  };
}
