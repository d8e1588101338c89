// The map as it is seen, with its names and its key, saved as a PNG.

const [PICTURE_SCALE, KEY_LINE, KEY_MARGIN] = [2, 18, 12];

function savePicture(map, overlay, { key = [], title }) {
  const [width, height] = map.size;
  const canvas = element("canvas");
  const context = canvas.getContext("2d");
  const font = (weight) => `${weight} 11.5px ${getComputedStyle(document.body).fontFamily}`;
  context.font = font(400);
  let [left, line] = [KEY_MARGIN, 0];
  const entries = [...(title ? [[null, title]] : []), ...key].map(([colour, text]) => {
    const room = (colour ? 13 : 0) + context.measureText(text).width + (text ? KEY_MARGIN : -2);
    if (left + room > width && left > KEY_MARGIN) [left, line] = [KEY_MARGIN, line + 1];
    left += room;
    return { colour, text, x: left - room, y: height + KEY_LINE * (line + 0.7) };
  });
  canvas.width = PICTURE_SCALE * width;
  canvas.height = PICTURE_SCALE * (height + (entries.length ? KEY_LINE * (line + 1.5) : 0));
  context.scale(PICTURE_SCALE, PICTURE_SCALE);
  const box = (colour, ...sides) => Object.assign(context, { fillStyle: colour }).fillRect(...sides);
  const write = (colour, ...text) =>
    Object.assign(context, { fillStyle: colour, textBaseline: "middle" }).fillText(...text);
  const disc = (colour, x, y, radius) => {
    context.fillStyle = colour;
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
  };

  box("white", 0, 0, width, height);
  for (const { x, y, marker } of map.traces()) {
    context.globalAlpha = marker.opacity;
    x.forEach((_, k) => disc(marker.color, ...map.pixel(x[k], y[k]), marker.size / 2));
  }
  context.globalAlpha = 1;
  if (!map.thumbnails.canvas.hidden) context.drawImage(map.thumbnails.canvas, 0, 0, width, height);
  for (const { node, width: long, height: high, place } of overlay.names) {
    const style = getComputedStyle(node);
    if (style.visibility === "hidden") continue;
    context.font = font(style.fontWeight);
    box("rgb(255 255 255 / 80%)", place.x - long / 2, place.y - high / 2, long, high);
    write(style.color, node.textContent, place.x - long / 2 + 4, place.y);
    const small = node.querySelector("canvas");
    if (small)
      context.drawImage(
        small,
        place.x + long / 2 - 24,
        place.y - small.clientHeight / 2,
        20,
        small.clientHeight,
      );
  }
  box("white", 0, height, width, canvas.height);
  context.font = font(400);
  for (const { colour, text, x, y } of entries) {
    if (colour) box(colour, x, y - 5, 11, 10);
    write("#1c2430", text, x + (colour ? 14 : 0), y);
  }
  canvas.toBlob((picture) => download("page-map.png", picture));
}
