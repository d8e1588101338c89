// Rows that describe pictures: thumbnails over the map, and the picture that stands for a cluster.

const [THUMBNAIL, THUMBNAIL_GAP, THUMBNAIL_FRAME] = [40, 6, 2];

/** Such pictures need not be aligned, as digits are, so their mean would show nothing. */
const hasThumbnails = (fit) => fit.pixels?.shape.length === 4;

function clusterPicture(fit, k, size) {
  const { typical } = fit.clusters[k];
  return (
    fit.pixels && picture(fit, hasThumbnails(fit) && typical.length ? [typical[0]] : fit.members[k], size)
  );
}

class Thumbnails {
  constructor(canvas, map, fit) {
    Object.assign(this, { canvas, map, fit, shown: [], order: [], pictures: new Map() });
  }

  /** Typical rows choose first, then the rest in a fixed shuffle, so that zooming in mostly adds pictures. */
  paint({ colours, numberOf }, focus) {
    if (this.canvas.hidden) return;
    const { fit } = this;
    const typical = new Set(fit.clusters.map((cluster) => cluster.typical[0]));
    const rank = (row) => (typical.has(row) ? -1 : (row * 0.618034) % 1);
    this.order = Array.from(focus ?? fit.rows).sort((a, b) => rank(a) - rank(b));
    this.colourOf = (row) => colours[numberOf(row)];
    this.draw();
  }

  /** As many as fit in the view without touching. */
  draw() {
    const { canvas, map } = this;
    if (canvas.hidden) return;
    [canvas.width, canvas.height] = map.size.map((side) => side * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const reach = THUMBNAIL + THUMBNAIL_GAP;
    const [taken, before] = [new Set(), this.pictures];
    Object.assign(this, { shown: [], pictures: new Map() });
    for (const row of this.order) {
      const [x, y] = map.pixelOf(row);
      // A cell of this grid holds one thumbnail at most, which settles most rows at once.
      const cell = Math.floor(x / reach) * 4096 + Math.floor(y / reach);
      if (!map.inView([x, y]) || taken.has(cell) || this.near([x, y], reach)) continue;
      taken.add(cell);
      this.shown.push({ row, x, y });
      const image = before.get(row) ?? picture(this.fit, [row]);
      this.pictures.set(row, image);
      const scale = THUMBNAIL / Math.max(image.width, image.height);
      const box = (margin) => {
        const [width, height] = [image.width, image.height].map((side) => side * scale + 2 * margin);
        return [x - width / 2, y - height / 2, width, height];
      };
      context.fillStyle = this.colourOf(row);
      context.fillRect(...box(THUMBNAIL_FRAME));
      context.drawImage(image, ...box(0));
    }
  }

  near([left, top], reach) {
    return this.shown.find(({ x, y }) => Math.abs(x - left) < reach && Math.abs(y - top) < reach);
  }

  /** The row whose thumbnail covers a pixel, if any. */
  rowAt(pixel) {
    return this.canvas.hidden ? undefined : this.near(pixel, THUMBNAIL / 2 + THUMBNAIL_FRAME)?.row;
  }
}
