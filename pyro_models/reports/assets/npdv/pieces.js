// The pieces that the lists, the panel and the tip are made of.

const EXCERPT = 400;

const dot = (colour) => element("span.dot", { style: `background: ${colour}` });
/** It is hollow while the map's colours mean something else. */
const clusterDot = (fit, k) => element("span.dot.cluster", { style: `--colour: ${fit.colours[k]}` });
const words = (...content) => element("span.words", {}, content);
const figure = (text) => element("span.figure.fixed", {}, text);
const meter = (share) => element("span.meter", {}, element("i", { style: `width: ${100 * share}%` }));
const section = (title, content) =>
  content?.length === 0 || !content ? [] : [element("h3", {}, title), content].flat();

function shape(tag, attributes = {}) {
  const node = document.createElementNS(byId("marks").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** With thousands marked, to `count` digits, but with none lost before the point. */
function grouped(value, count) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-6)) return digits(value, count);
  const before = Math.floor(Math.log10(size || 1)) + 1;
  return value.toLocaleString("en-US", { maximumSignificantDigits: Math.max(count, before) });
}

/** The buttons in `node` are one stop for the Tab key, and the arrows move among them. */
function oneTabStop(node) {
  node.addEventListener("keydown", (event) => {
    const buttons = [...node.querySelectorAll("button")];
    const at = buttons.indexOf(event.target);
    const across = Number(event.target.parentElement.style.getPropertyValue("--count")) || 1;
    const moves = {
      ArrowDown: at + across,
      ArrowRight: at + 1,
      ArrowUp: at - across,
      ArrowLeft: at - 1,
      Home: 0,
      End: buttons.length - 1,
    };
    const next = buttons[moves[event.key]];
    if (at < 0 || !next) return;
    event.preventDefault();
    setTabStop(node, next);
    next.focus();
  });
}

function setTabStop(
  node,
  chosen = node.querySelector('button[tabindex="0"]') ?? node.querySelector("button"),
) {
  for (const button of node.querySelectorAll("button")) button.tabIndex = button === chosen ? 0 : -1;
}

function listing(entries) {
  const known = entries.filter(([, value]) => value);
  return element(
    "dl.listing.numbers",
    {},
    known.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}

/** `text` with the `wanted` terms marked, from shortly before the first of them. */
function excerpt(text, wanted = []) {
  if (!wanted.length) return element("span.text", {}, text.slice(0, EXCERPT));
  const pattern = new RegExp(`(${wanted.map((term) => term.whole.source).join("|")})`, "iu");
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
  if (fit.nameOf(k)) return fit.nameOf(k);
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
    clusterDot(fit, k),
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

/** A set's means beside those of all rows, or one row's own values. A category's are shares. */
function featureLines(features) {
  return features.map(({ name, category, value, overall, shift, alone, precision }) => {
    const mean = (number) => (category ? percent(number) : grouped(number, 4));
    const own = category ? (value ? "yes" : "no") : grouped(value, precision);
    return element(
      "div.line.feature",
      { title: name },
      words(name),
      element("span.value", {}, alone ? own : mean(value)),
      element("span.figure.overall", {}, `all ${mean(overall)}`),
      figure(`${shift > 0 ? "+" : "−"}${Math.abs(shift).toFixed(1)} sd`),
    );
  });
}

function keywordChips(keywords, actions) {
  const chips = keywords.map((word) =>
    element("button.chip", { onclick: () => actions.search(word.includes(" ") ? `"${word}"` : word) }, word),
  );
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
      ? element("span.line", {}, clusterDot(fit, k), note?.(row) ?? `${k}`)
      : element(
          "span.line",
          {},
          clusterDot(fit, k),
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
