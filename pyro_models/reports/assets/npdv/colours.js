// Ways to colour the map. Each gives `colours`, the number of each row's colour, and a legend.

const SHADES = 16;
const MAX_LEGEND = 60;
const LOWEST_ENTROPY = 1e-2;

function colourings(fit) {
  return [
    ["cluster", "Cluster"],
    fit.labels && ["label", "Label"],
    ["entropy", "Entropy"],
    ["outlier", "Outlier score"],
    fit.spread && ["spread", "Map uncertainty"],
  ].filter(Boolean);
}

function colouring(fit, name, actions) {
  switch (name) {
    case "label":
      return byLabel(fit, actions);
    case "entropy": {
      const share = (row) => 1 - Math.log(fit.level.entropy[row]) / Math.log(LOWEST_ENTROPY);
      return shaded(fit, share, "Assignment entropy in nats, on a log scale", LOWEST_ENTROPY, 1);
    }
    case "outlier":
      return upToTheHighest(fit, fit.outlier, "Outlier score in nats above the median");
    case "spread":
      return upToTheHighest(fit, fit.spread, "Standard deviation of the position");
    default:
      return {
        colours: [...fit.colours, MUTED],
        numberOf: (row) => (fit.isMember(row) ? fit.clusterOf(row) : fit.colours.length),
        legend: [],
      };
  }
}

function byLabel(fit, actions) {
  const { names, codes } = fit.labels;
  const colours = [MUTED, ...fit.palette];
  const number = (code) => (names[code] === "" ? 0 : 1 + (code % fit.palette.length));
  const legend = names.slice(0, MAX_LEGEND).map((name, code) => {
    const onclick = () =>
      actions.rows(
        `Label ${name}`,
        rowsWhere(fit, (row) => codes[row] === code),
      );
    return element("button.line", { onclick }, dot(colours[number(code)]), words(name || "no label"));
  });
  if (names.length > MAX_LEGEND) legend.push(`and ${whole(names.length - MAX_LEGEND)} more`);
  return { colours, numberOf: (row) => number(codes[row]), legend };
}

/** The scale ends below the few highest values, which would leave all others pale. */
function upToTheHighest(fit, values, title) {
  const sorted = values.filter(Number.isFinite).sort();
  const high = sorted[Math.floor(0.995 * (sorted.length - 1))] || 1;
  return shaded(fit, (row) => values[row] / high, title, 0, digits(high, 2));
}

function shaded(fit, shareOf, title, low, high) {
  const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  const colours = range(SHADES).map((shade) => {
    const at = (shade / (SHADES - 1)) * (fit.ramp.length - 1);
    const [from, to] = [fit.ramp[Math.floor(at)], fit.ramp[Math.ceil(at)]].map(channels);
    return `rgb(${from.map((value, k) => Math.round(value + (at % 1) * (to[k] - value)))})`;
  });
  const ramp = element("span.ramp", { style: `background: linear-gradient(to right, ${fit.ramp})` });
  return {
    colours,
    numberOf: (row) => Math.max(0, Math.min(SHADES - 1, Math.floor(SHADES * shareOf(row)) || 0)),
    legend: [element("span.aside", {}, title), element("span", {}, `≤ ${low}`), ramp, `≥ ${high}`],
  };
}
