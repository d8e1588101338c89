// ProtoVAE's sliders and charts.

const FRAME_MILLISECONDS = 80;

function wireSliders({ frames, span: [low, high] }) {
  const last = frames - 1;
  const isRing = (slider) => slider.parentElement.classList.contains("ring");
  const sliders = [...document.querySelectorAll(".latent")].map((latent) => {
    const [slider, output, sheet] = ["input", "output", "img"].map((tag) => latent.querySelector(tag));
    slider.oninput = () => {
      const share = slider.value / last;
      const value = (low + (high - low) * share).toFixed(low ? 1 : 2);
      output.value = isRing(slider) ? `${Math.round(360 * share)}°` : value;
      sheet.style.top = `${-100 * slider.value}%`;
    };
    slider.onkeydown = ({ key }) => {
      // A ring's two ends are one place, so a step off one end is taken from the other.
      if (!isRing(slider)) return;
      if (+slider.value === last && /Right|ArrowUp/.test(key)) slider.value = 0;
      else if (+slider.value === 0 && /Left|ArrowDown/.test(key)) slider.value = last;
    };
    slider.oninput();
    return slider;
  });

  let [timer, tick] = [null, Math.floor(frames / 2)];
  const swing = () => {
    tick = (tick + 1) % (2 * last);
    for (const slider of sliders) {
      slider.value = isRing(slider) ? tick % last : Math.min(tick, 2 * last - tick);
      slider.oninput();
    }
  };
  const play = (on) => {
    clearInterval(timer);
    timer = on ? setInterval(swing, FRAME_MILLISECONDS) : null;
    byId("play").textContent = on ? "Pause" : "Play all";
  };
  byId("play").onclick = () => play(timer === null);
  for (const slider of sliders) slider.onpointerdown = () => play(false);
}

/** A space of one dimension is drawn as histograms. */
function drawPrototypes({ points, factors, colours, axis }) {
  const flat = points[0][0].length === 1;
  const traces = points.map((pairs, k) => ({
    name: asTyped(factors[k]),
    x: pairs.map(([x]) => x),
    marker: { color: colours[k], size: 5, opacity: 0.7 },
    hoverinfo: "name",
    ...(flat ? { type: "histogram", nbinsx: 50 } : { mode: "markers", y: pairs.map(([, y]) => y) }),
  }));
  chart(byId("prototypes"), traces, {
    x: { title: flat ? axis : `first ${axis}` },
    y: { title: flat ? "pairs" : `second ${axis}` },
    barmode: "overlay",
    showlegend: true,
    legend: { orientation: "h", y: 1, yanchor: "bottom", itemsizing: "constant" },
  });
}

openPage((findings) => {
  wireSliders(findings);
  rankedBars(byId("kl"), findings.kl, (k) => findings.kl[k] > findings.active_kl, { y: { title: "nats" } });
  if (findings.prototypes) drawPrototypes(findings.prototypes);
  curveCharts(byId("curves"), findings.curves);
});
