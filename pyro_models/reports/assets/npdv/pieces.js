// The pieces that the lists, the panel and the tip are made of.

const EXCERPT = 400;

const dot = (colour) => element("span.dot", { style: `background: ${colour}` });
const words = (...content) => element("span.words", {}, content);
const figure = (text) => element("span.figure.fixed", {}, text);
const meter = (share) => element("span.meter", {}, element("i", { style: `width: ${100 * share}%` }));
const section = (title, content) =>
  content?.length === 0 || !content ? [] : [element("h3", {}, title), content].flat();

function listing(entries) {
  const known = entries.filter(([, value]) => value);
  return element(
    "dl.listing.numbers",
    {},
    known.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}

/** `text` with the `wanted` words marked, from shortly before the first of them. */
function excerpt(text, wanted = []) {
  if (!wanted.length) return element("span.text", {}, text.slice(0, EXCERPT));
  const pattern = new RegExp(
    `(${wanted.map((word) => word.replace(/[^\w\s]/g, (sign) => `\\${sign}`)).join("|")})`,
    "i",
  );
  const first = text.search(pattern);
  const from = first > 100 ? text.lastIndexOf(" ", first - 40) + 1 : 0;
  const parts = text.slice(from, from + EXCERPT).split(pattern);
  return element(
    "span.text",
    {},
    from > 0 && "… ",
    parts.map((part, k) => (k % 2 ? element("mark", {}, part) : part)),
  );
}

/** A cluster with no keywords is described by its commonest label, or by its foremost column. */
function clusterWords(fit, k) {
  const cluster = fit.clusters[k];
  if (cluster.name) return cluster.name;
  if (fit.labels) {
    const [[label, count]] = (cluster.labels ??= tally(fit.members[k], (row) => fit.labelOf(row)));
    if (label)
      return element("span.aside", {}, `${Math.round((100 * count) / cluster.size)}% label ${label}`);
  }
  const [foremost] = cluster.features;
  return foremost && `${foremost.shift > 0 ? "high" : "low"} ${foremost.name}`;
}

function clusterLine(fit, k, actions, ...figures) {
  return element(
    "button.line",
    { onclick: () => actions.cluster(k), title: fit.clusters[k].keywords.join(", ") },
    dot(fit.colours[k]),
    element("b", {}, `${k}`),
    clusterPicture(fit, k, "small"),
    words(clusterWords(fit, k)),
    figures,
  );
}

/** `shares` holds [cluster, share]. */
function clusterShares(fit, shares, actions) {
  return shares.map(([k, share]) => clusterLine(fit, k, actions, meter(share), figure(percent(share))));
}

function likeliest(fit, row, actions) {
  return clusterShares(
    fit,
    fit.chances(row).filter(([, chance]) => chance > 0),
    actions,
  );
}

function featureLines(features) {
  return features.map(({ name, value, shift }) =>
    element(
      "div.line",
      { title: name },
      words(name),
      value !== undefined && element("span", {}, digits(value, 5)),
      meter(Math.min(1, Math.abs(shift) / 4)),
      figure(`${shift > 0 ? "+" : "−"}${Math.abs(shift).toFixed(1)} sd`),
    ),
  );
}

function keywordChips(keywords, actions) {
  const chips = keywords.map((word) => element("button.chip", { onclick: () => actions.search(word) }, word));
  return chips.length > 0 && element("div.chips", {}, chips);
}

const caption = (fit, row) =>
  [fit.ids[row], fit.labelOf(row) && `label ${fit.labelOf(row)}`].filter(Boolean).join(" · ");

/** Rows to click. `note(row)` is a figure to put by each, by default its cluster and probability. */
function memberList(fit, rows, actions, { wanted, note } = {}) {
  const member = (row) => {
    const [[k, chance]] = fit.chances(row);
    const properties = { onclick: () => actions.point(row), title: caption(fit, row) };
    const line = fit.pixels
      ? element("span.line", {}, dot(fit.colours[k]), note?.(row) ?? `${k}`)
      : element(
          "span.line",
          {},
          dot(fit.colours[k]),
          words(caption(fit, row)),
          note?.(row) ?? `${percent(chance)} in ${k}`,
        );
    return element(
      "button.member",
      properties,
      fit.pixels && picture(fit, [row]),
      fit.texts && excerpt(fit.texts[row], wanted),
      line,
    );
  };
  return rows.length > 0 && element(fit.pixels ? "div.gallery" : "div", {}, Array.from(rows, member));
}

function tipFor(fit, row) {
  return element(
    "div",
    {},
    element("p.aside", {}, caption(fit, row)),
    fit.texts && excerpt(fit.texts[row]),
    fit.pixels && picture(fit, [row], "large"),
    fit.features && featureLines(featuresOf(fit, [row]).slice(0, 3)),
    likeliest(fit, row, {}),
    element("p.hint", {}, `Entropy ${entropyOf(fit, row)}. Click for its neighbours.`),
  );
}

function entropyOf(fit, row) {
  const entropy = fit.level.entropy[row];
  return `${entropy < 1e-4 ? "<0.0001" : digits(entropy, 2)} nats`;
}
