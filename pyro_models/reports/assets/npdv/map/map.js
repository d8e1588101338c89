// The scatter plot, with a trace for each colour: plotly draws those much faster than a colour for each point.
// While the view moves, the last drawing is only shifted and scaled, which is smooth even with no GPU.

const DIMMED = "#e2e6ec";
const REST_MILLISECONDS = 140;
const REACH_PIXELS = 12;
const [LEAST_ZOOM, MOST_ZOOM] = [0.4, 5000];

function hasWebGL() {
  const context = document.createElement("canvas").getContext("webgl");
  context?.getExtension("WEBGL_lose_context")?.loseContext();
  return Boolean(context);
}

/** `view` is the place at the centre of the stage, and the pixels to a unit. `on.move` follows its
 * changes, and `on.rest` their end. */
class PointMap {
  constructor(node, fit, on) {
    Object.assign(this, { node, fit, on, drawing: Promise.resolve() });
    this.type = hasWebGL() ? "scattergl" : "scatter";
    if (this.type === "scatter" && fit.rows.length > 5000) {
      warn("This browser has no WebGL, so the map will be slow.");
    }
    this.size = [node.clientWidth, node.clientHeight];
    new ResizeObserver(() => this.resize()).observe(node);
  }

  /** The rows' x and y in a plane. A map of one dimension is scattered upwards, so that its points stand apart. */
  sketch(axes) {
    const { embedding, rows } = this.fit;
    const dims = embedding.shape[1];
    const [x, y] = axes.map((axis) => Float32Array.from(rows, (row) => embedding[row * dims + axis]));
    const [left, right] = extent(x);
    return [x, dims === 1 ? x.map((_, row) => (((row * 0.618034) % 1) - 0.5) * 0.2 * (right - left)) : y];
  }

  setPlane(axes) {
    this.axes = axes;
    [this.x, this.y] = this.sketch(axes);
    this.spans = [extent(this.x), extent(this.y)];
    this.view = this.home();
  }

  /** The view as "x,y,zoom", which means the same on any screen; or null if it is the whole map. */
  place() {
    const [now, home] = [this.view, this.home()].map(({ x, y, scale }) =>
      [x, y, scale / this.home().scale].map((value) => digits(value, 7)).join(),
    );
    return now === home ? null : now;
  }

  goTo(place = "") {
    const [[x, y, zoom], home] = [place.split(",").map(Number), this.home()];
    const valid = [x, y].every(Number.isFinite) && zoom >= 0.99 * LEAST_ZOOM && zoom <= 1.01 * MOST_ZOOM;
    this.show(valid ? { x, y, scale: zoom * home.scale } : home);
  }

  /** The view of every point, at one scale on both axes. */
  home() {
    const [x, y] = this.spans.map(([low, high]) => (low + high) / 2);
    const scales = this.spans.map(
      ([low, high], k) => Math.max(1, this.size[k] - Math.min(70, this.size[0] / 10)) / (high - low || 1),
    );
    return { x, y, scale: Math.min(...scales) };
  }

  /** Where a place in the map is, in pixels from the top left. */
  pixel(x, y) {
    const { view, size } = this;
    return [size[0] / 2 + (x - view.x) * view.scale, size[1] / 2 - (y - view.y) * view.scale];
  }

  /** The inverse of `pixel`. */
  placeAt([left, top]) {
    const { x, y, scale } = this.view;
    return [x + (left - this.size[0] / 2) / scale, y - (top - this.size[1] / 2) / scale];
  }

  pixelOf(row) {
    return this.pixel(this.x[row], this.y[row]);
  }

  inView([left, top]) {
    return left >= 0 && left <= this.size[0] && top >= 0 && top <= this.size[1];
  }

  /** The row at a pixel, or null. Rows in focus come first, since they are drawn on top. */
  rowAt([left, top]) {
    const pictured = this.thumbnails?.rowAt([left, top]);
    if (pictured !== undefined) return pictured;
    const [atX, atY] = this.placeAt([left, top]);
    let [best, least] = [null, (REACH_PIXELS / this.view.scale) ** 2];
    for (const rows of [this.focus ?? [], this.fit.rows]) {
      for (const row of rows) {
        const distance = (this.x[row] - atX) ** 2 + (this.y[row] - atY) ** 2;
        if (distance < least) [best, least] = [row, distance];
      }
      if (best !== null) break;
    }
    return best;
  }

  pan(right, down) {
    const { x, y, scale } = this.view;
    this.show({ x: x - right / scale, y: y + down / scale, scale });
  }

  /** The place under the given pixel stays there. */
  zoom(factor, [left, top]) {
    const [{ x, y, scale: before }, home] = [this.view, this.home().scale];
    const scale = Math.max(LEAST_ZOOM * home, Math.min(MOST_ZOOM * home, factor * before));
    const change = 1 / before - 1 / scale;
    this.show({ x: x + (left - this.size[0] / 2) * change, y: y - (top - this.size[1] / 2) * change, scale });
  }

  reveal(row) {
    if (!this.inView(this.pixelOf(row))) this.show({ ...this.view, x: this.x[row], y: this.y[row] });
  }

  resize() {
    const size = [this.node.clientWidth, this.node.clientHeight];
    if (`${size}` === `${this.size}`) return;
    const before = this.home().scale;
    this.size = size;
    this.show({ ...this.view, scale: (this.view.scale * this.home().scale) / before });
  }

  show(view) {
    this.view = view;
    this.shiftDrawing();
    this.node.ariaBusy = true;
    clearTimeout(this.resting);
    this.resting = setTimeout(() => {
      this.on.rest();
      this.draw();
    }, REST_MILLISECONDS);
  }

  shiftDrawing() {
    if (!this.drawn) return;
    const { view, size } = this.drawn;
    const [left, top] = this.pixel(view.x - size[0] / 2 / view.scale, view.y + size[1] / 2 / view.scale);
    this.node.style.transform = `translate(${left}px, ${top}px) scale(${this.view.scale / view.scale})`;
    this.on.move();
  }

  /** Rows outside `focus`, if there is one, are grey and lie beneath. */
  paint({ colours, numberOf }, focus) {
    const chosen = focus && new Set(focus);
    const groups = [DIMMED, ...colours].map((colour) => ({ colour, rows: [] }));
    for (const row of this.fit.rows)
      groups[chosen?.has(row) === false ? 0 : 1 + numberOf(row)].rows.push(row);
    this.focus = focus;
    this.groups = groups
      .filter(({ rows }) => rows.length)
      .map(({ colour, rows }) => ({
        colour,
        x: Float32Array.from(rows, (row) => this.x[row]),
        y: Float32Array.from(rows, (row) => this.y[row]),
      }));
    return this.draw();
  }

  /** Dots are larger when they are few, and grow in steps as the map is magnified. */
  traces() {
    const steps = Math.max(0, Math.floor(Math.log2(this.view.scale / this.home().scale)));
    const sizeFor = (count) => Math.min(9, Math.max(2.4, 230 / Math.sqrt(count)) * 1.35 ** steps);
    const usual = sizeFor(this.fit.rows.length);
    const chosen = this.focus ? Math.min(usual + 3.5, sizeFor(this.focus.length)) : usual;
    return this.groups.map(({ colour, x, y }) => ({
      type: this.type,
      mode: "markers",
      x,
      y,
      marker: { color: colour, size: colour === DIMMED ? usual : chosen, opacity: 0.85 },
    }));
  }

  /** Drawings queue, and one that a later one has overtaken is dropped. */
  draw() {
    const ticket = (this.ticket = Symbol());
    this.node.ariaBusy = true;
    return (this.drawing = this.drawing.then(async () => {
      if (ticket !== this.ticket) return;
      const { view, size } = this;
      const axis = (centre, side) => ({
        visible: false,
        range: [centre - side / 2 / view.scale, centre + side / 2 / view.scale],
      });
      const layout = {
        width: size[0],
        height: size[1],
        margin: { l: 0, r: 0, t: 0, b: 0 },
        showlegend: false,
        xaxis: axis(view.x, size[0]),
        yaxis: axis(view.y, size[1]),
      };
      await Plotly.react(this.node, this.traces(), layout, {
        staticPlot: true,
        plotGlPixelRatio: devicePixelRatio,
      });
      this.drawn = { view, size };
      this.shiftDrawing();
      this.node.ariaBusy = ticket !== this.ticket || view !== this.view;
    }));
  }
}

function extent(values) {
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}
