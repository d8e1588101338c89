// What lies over the map: the clusters' names, the marks round a chosen point, and the tip under the pointer.

const NAME_GAP = 2;
const [MOST_NAMES_ON_A_PHONE, PIXELS_PER_NAME] = [10, 12_000];
const NUDGES = [
  [0, 0],
  [0, -1],
  [0, 1],
  [0.3, 0],
  [-0.3, 0],
  [0.3, -1],
  [-0.3, 1],
  [0.3, 1],
  [-0.3, -1],
  [0, -2],
  [0, 2],
];

class Overlay {
  constructor(map, fit, actions) {
    Object.assign(this, { map, fit, actions, names: [], marked: null });
  }

  writeNames() {
    const { fit } = this;
    const nodes = fit
      .leaders()
      .map((k) =>
        element(
          "button.name",
          { style: `--colour: ${fit.colours[k]}`, tabIndex: -1, onclick: () => this.actions.cluster(k) },
          `${fit.groupOf(k).join("+")} ${fit.nameOf(k)}`.trim(),
          clusterPicture(fit, k, "small"),
        ),
      );
    byId("names").replaceChildren(...nodes);
    this.names = fit
      .leaders()
      .map((k, at) => ({ k, node: nodes[at], width: nodes[at].offsetWidth, height: nodes[at].offsetHeight }));
  }

  /** The largest clusters choose first. A name with no free place near its cluster waits for a zoom. */
  placeNames() {
    const [mapWidth, mapHeight] = this.map.size;
    const taken = [];
    const apart = (a, b) =>
      Math.abs(a.x - b.x) >= (a.width + b.width) / 2 + NAME_GAP ||
      Math.abs(a.y - b.y) >= (a.height + b.height) / 2 + NAME_GAP;
    const within = (centre, side, limit) => Math.max(side / 2, Math.min(limit - side / 2, centre));
    const most = Math.max(MOST_NAMES_ON_A_PHONE, (mapWidth * mapHeight) / PIXELS_PER_NAME);
    this.names.forEach((name) => {
      const { k, node, width, height } = name;
      const [x, y] = this.map.pixel(...this.map.axes.map((axis) => this.fit.clusters[k].anchor[axis] ?? 0));
      // A name would hide a tight cluster, so a bare number stands above.
      const lift = this.fit.nameOf(k) ? 0 : height;
      const places = NUDGES.map(([right, down]) => ({
        x: within(x + right * width, width, mapWidth),
        y: within(y - lift + down * (height + NAME_GAP + 1), height, mapHeight),
        width,
        height,
      }));
      const place =
        taken.length < most &&
        this.map.inView([x, y]) &&
        places.find((box) => taken.every((other) => apart(box, other)));
      node.style.visibility = place ? "" : "hidden";
      if (!place) return;
      taken.push((name.place = place));
      node.style.transform = `translate(${Math.round(place.x - width / 2)}px, ${Math.round(place.y - height / 2)}px)`;
    });
  }

  /** Ring a row and join it to its neighbours; null clears. */
  mark(row) {
    this.marked = row;
    if (row === null) return byId("marks").replaceChildren();
    const [x1, y1] = this.map.pixelOf(row);
    const ends = Array.from(rowOf(this.fit.neighbours, row), (other) => this.map.pixelOf(other));
    const lines = ends.map(([x2, y2]) => shape("line", { x1, y1, x2, y2 }));
    byId("marks").replaceChildren(...lines, shape("circle", { cx: x1, cy: y1, r: 8 }));
  }

  tip(row, content) {
    const node = byId("tip");
    node.hidden = row === null;
    if (row === null) return;
    node.replaceChildren(content);
    const sides = [node.offsetWidth, node.offsetHeight];
    const [left, top] = this.map
      .pixelOf(row)
      .map((at, k) => Math.max(0, at + 14 + sides[k] > this.map.size[k] ? at - 14 - sides[k] : at + 14));
    Object.assign(node.style, { left: `${left}px`, top: `${top}px` });
  }

  follow() {
    this.placeNames();
    this.mark(this.marked);
  }
}
