// The cards beneath the map.

const MAX_CROSS_LABELS = 40;

function drawDiagnostics(fit) {
  oneTabStop(byId("cross"));
  const { values, probabilities } = fit.counts;
  const span = [values[0] - 3.5, values.at(-1) + 3.5];
  chart(
    byId("counts"),
    [
      {
        type: "bar",
        x: values,
        y: probabilities,
        width: 0.8,
        marker: { color: ACCENT },
        hovertemplate: "%{x}: %{y:.3f}<extra></extra>",
      },
    ],
    {
      x: {
        title: "clusters",
        range: [Math.max(0.4, span[0]), span[1]],
        dtick: Math.ceil((span[1] - span[0]) / 12),
      },
      y: { title: "probability", range: [0, 1.02 * Math.max(...probabilities)] },
    },
  );

  const resolutions = fit.levels.map(({ resolution }) => resolution);
  const counts = fit.levels.map(({ clusters }) => clusters.length);
  const line = {
    x: resolutions,
    y: counts,
    text: counts,
    mode: "lines+markers+text",
    textposition: "top center",
    hoverinfo: "skip",
    line: { color: ACCENT },
    marker: { size: resolutions.map((resolution) => (resolution === 1 ? 12 : 6)), opacity: 1 },
  };
  const ticktext = resolutions.map((resolution) =>
    resolution < 1 ? `1/${1 / resolution}` : `${resolution}`,
  );
  chart(byId("resolutions"), [line], {
    x: { title: "resolution (the fit's is 1)", type: "log", tickvals: resolutions, ticktext },
    y: { title: "clusters", range: [0, 1.15 * Math.max(...counts)] },
  });
  if (fit.levels.length === 1)
    byId("resolutions-hint").textContent = "This fit has no coarser or finer clusters.";

  rankedBars(byId("relevance"), fit.relevance, (k) => fit.active[k], {
    x: { title: "latent dimensions, most relevant first", showticklabels: false },
    y: { title: "relevance" },
  });

  const { step: steps, elbo, objective, ...terms } = fit.history;
  const curves = Object.entries({ objective, ELBO: elbo, ...terms }).map(([name, series]) => ({
    name,
    steps,
    values: series,
  }));
  curveCharts(
    byId("curves"),
    curves.filter((curve) => curve.values?.some(Boolean)),
  );
}

/** Of many labels, the commonest are shown. */
function drawCrossTable(fit, actions) {
  if (!fit.labels) return;
  const { names, codes } = fit.labels;
  const commonest = tally(fit.rows, (row) => codes[row]).slice(0, MAX_CROSS_LABELS);
  const shown = commonest.map(([code]) => code).sort((a, b) => a - b);
  const lines = fit.members.map((rows, k) => {
    const counts = new Map(tally(rows, (row) => codes[row]));
    const cells = shown.map((code) => {
      const count = counts.get(code) ?? 0;
      const onclick = () => actions.select(`cell:${k}:${code}`);
      const share = count / rows.length;
      return element(
        share > 0.55 ? "td.dark" : "td",
        { style: `--share: ${share}` },
        count > 0 && element("button", { onclick }, whole(count)),
      );
    });
    return element("tr", {}, element("th", {}, clusterLine(fit, k, actions)), cells);
  });
  const header = element(
    "tr",
    {},
    element("th"),
    shown.map((code) => element("th", {}, names[code] || "no label")),
  );
  const note =
    names.length > shown.length &&
    element("caption.hint", {}, `The ${shown.length} commonest of ${whole(names.length)} labels.`);
  byId("cross").replaceChildren(
    element("table.heat", {}, note, element("thead", {}, header), element("tbody", {}, lines)),
  );
  setTabStop(byId("cross"));
  byId("cross-card").hidden = false;
}
