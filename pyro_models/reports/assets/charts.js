// Small charts. Each is drawn when it first scrolls into view, so that the page opens sooner.

const ACCENT = "#2563c9";
const MUTED = "#c3cad4";
const PLOT_CONFIG = { displayModeBar: false, responsive: true, showTips: false };

/** Plotly reads some markup in the names that it is given. */
const asTyped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function chart(node, traces, { x = {}, y = {}, ...rest } = {}) {
  const axis = ({ title, ...settings }) => ({
    title: { text: title ?? "", standoff: 6, font: { size: 12 } },
    gridcolor: "#eef0f4",
    zeroline: false,
    ticklabelstandoff: 3,
    automargin: true,
    fixedrange: true,
    ...settings,
  });
  const layout = {
    margin: { l: 40, r: 8, t: 8, b: 22 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: "#5d6878" },
    showlegend: false,
    xaxis: axis({ showgrid: false, ...x }),
    yaxis: axis(y),
    ...rest,
  };
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    Plotly.newPlot(node, traces, layout, PLOT_CONFIG);
  });
  observer.observe(node);
}

/** Bars from the highest to the lowest, grey where `isActive(k)` is false. */
function rankedBars(node, values, isActive, layout) {
  const order = range(values.length).sort((a, b) => values[b] - values[a]);
  const bars = {
    type: "bar",
    x: order.map((k) => `z${k}`),
    y: order.map((k) => values[k]),
    marker: { color: order.map((k) => (isActive(k) ? ACCENT : MUTED)) },
    hovertemplate: "%{x}: %{y:.3f}<extra></extra>",
  };
  chart(node, [bars], layout);
}

/** A chart for each of `curves`, which have a name, steps and values. */
function curveCharts(node, curves) {
  for (const { name, steps, values } of curves) {
    const plot = element("div.chart");
    node.append(element("div", {}, element("h3", {}, name.replaceAll("_", " ")), plot));
    const line = {
      x: Array.from(steps),
      y: Array.from(values),
      mode: values.length < 30 ? "lines+markers" : "lines",
      line: { color: ACCENT, width: 1.5 },
      hovertemplate: "step %{x:,.0f}: %{y:,.4~r}<extra></extra>",
    };
    chart(plot, [line]);
  }
}
