// Each fitted cluster's share of the rows with each value of another column: by group, or over time.

const MOST_PANELS = 60;
const [PANEL_WIDTH, PANEL_HEIGHT] = [200, 70];

class SharesCard extends Card {
  constructor(fit, actions) {
    const charted = range(fit.columns.length).filter((k) => fit.columns[k].shares);
    // The labels have the cross table already, so any other column comes first.
    charted.sort((a, b) => isLabel(fit, a) - isLabel(fit, b));
    super("shares", fit, actions, charted.length > 0);
    this.charted = charted;
    byId("by").append(...charted.map((k) => option(k, fit.columns[k].name)));
    byId("by").onchange = ({ target }) => actions.by(target.value);
  }

  content(view) {
    const { fit, actions } = this;
    const number = this.charted.find((k) => `${k}` === view.by) ?? this.charted[0];
    const { names, shares, times } = fit.columns[(byId("by").value = number)];
    const { clusters } = fit.levels[fit.fitted_level];
    return clusters.slice(0, MOST_PANELS).map(({ cluster: k, name }) => {
      const values = names
        .map((value, code) => {
          const [share, low, high] = range(3).map(
            (part) => shares[(part * names.length + code) * clusters.length + k],
          );
          const told = `${value || "missing"}: ${percent(share)} (${percent(low)} to ${percent(high)})`;
          return { value, share, low, high, told, time: times?.[code] };
        })
        .filter(({ share, time }) => Number.isFinite(share) && (!times || time !== undefined));
      const onclick = () => actions.select(`cluster:${k}`, { level: null });
      const title = element(
        "button.line",
        { onclick },
        element("b", {}, `${k}`),
        words(fit.edits[k] || name),
      );
      const top = Math.max(...values.map(({ high }) => high), 1e-3);
      return element("div", {}, title, (times ? overTime : byValue)(values, top));
    });
  }
}

function byValue(values, top) {
  const at = (share) => `${(100 * share) / top}%`;
  return values.map(({ value, share, low, high, told }) =>
    element(
      "div.line.interval",
      { title: told },
      words(value || "missing"),
      element(
        "span.track",
        {},
        element("i", { style: `left: ${at(low)}; width: ${at(high - low)}` }),
        element("b", { style: `left: ${at(share)}` }),
      ),
      element("span.figure", {}, percent(share)),
    ),
  );
}

function overTime(values, top) {
  const [first, last] = [values[0], values.at(-1)];
  const x = ({ time }) => (PANEL_WIDTH * (time - first.time)) / (last.time - first.time || 1);
  const points = (key) => values.map((value) => `${x(value)},${PANEL_HEIGHT * (1 - value[key] / top)}`);
  const plot = shape("svg", {
    viewBox: `0 0 ${PANEL_WIDTH} ${PANEL_HEIGHT}`,
    preserveAspectRatio: "none",
    height: PANEL_HEIGHT,
  });
  const width = PANEL_WIDTH / values.length;
  const strips = values.map((value) => {
    const strip = shape("rect", { x: x(value) - width / 2, width, height: PANEL_HEIGHT });
    strip.append(Object.assign(shape("title"), { textContent: value.told }));
    return strip;
  });
  plot.append(
    shape("polygon", { points: [...points("high"), ...points("low").reverse()].join(" ") }),
    shape("polyline", { points: points("share").join(" ") }),
    ...strips,
  );
  const axis = element(
    "div.ends.hint",
    {},
    [first.value, `0 to ${percent(top)}`, last.value].map((text) => element("span", {}, text)),
  );
  return [plot, axis];
}
