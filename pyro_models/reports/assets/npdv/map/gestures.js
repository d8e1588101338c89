// The map's input: hover, click, drag to pan or to draw a lasso, the wheel or a pinch to zoom, and the keys.

const CLICK_PIXELS = 4;
const ZOOM_PER_PIXEL = 0.002;
const MOST_CORNERS = 60;
const KEY_PIXELS = 60;
const PANS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOMS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

/** `on` has hover(row or null), click(row), lasso(corners), and isLasso(), which says what a drag does. */
function wireGestures(stage, map, on) {
  let [drag, hovered] = [null, null];
  const fingers = new Map();
  const at = ({ clientX, clientY }) => {
    const { left, top } = stage.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };
  const hover = (row) => row !== hovered && on.hover((hovered = row));
  const outline = (path) => byId("outline").setAttribute("points", path.join(" "));
  const onName = ({ target }) => Boolean(target.closest(".name"));
  /** Returns whether a lasso was being drawn. */
  const cancel = () => {
    const lassoing = Boolean(drag?.lasso);
    drag = null;
    outline([]);
    return lassoing;
  };
  const span = () => {
    const [[x1, y1], [x2, y2]] = fingers.values();
    return { middle: [(x1 + x2) / 2, (y1 + y2) / 2], length: Math.max(1, Math.hypot(x1 - x2, y1 - y2)) };
  };
  const pinch = (finger, here) => {
    const before = span();
    fingers.set(finger, here);
    const { middle, length } = span();
    map.pan(...middle.map((value, k) => value - before.middle[k]));
    map.zoom(length / before.length, middle);
  };

  stage.onpointerdown = (event) => {
    if (event.isPrimary) fingers.clear();
    if (event.pointerType === "touch") fingers.set(event.pointerId, at(event));
    if (fingers.size > 1) cancel();
    else if (event.button === 0)
      drag = { path: [at(event)], moved: false, lasso: on.isLasso() || event.shiftKey };
  };
  stage.onpointermove = (event) => {
    const here = at(event);
    if (fingers.has(event.pointerId)) {
      if (fingers.size > 1) return pinch(event.pointerId, here);
      fingers.set(event.pointerId, here);
    }
    if (!event.buttons) drag = null;
    if (!drag) return hover(onName(event) || event.buttons ? null : map.rowAt(here));
    const [right, down] = here.map((value, k) => value - drag.path.at(-1)[k]);
    if (!drag.moved && Math.hypot(right, down) < CLICK_PIXELS) return;
    stage.setPointerCapture(event.pointerId);
    hover(null);
    drag.moved = true;
    drag.path.push(here);
    if (drag.lasso) outline(drag.path);
    else map.pan(right, down);
  };
  stage.onpointerup = (event) => {
    if (drag?.moved && drag.lasso) {
      const every = Math.ceil(drag.path.length / MOST_CORNERS);
      on.lasso(drag.path.filter((_, k) => k % every === 0).map((pixel) => map.placeAt(pixel)));
    } else if (drag && !drag.moved && !onName(event)) {
      const row = map.rowAt(at(event));
      if (row !== null) on.click(row);
    }
    stage.onpointercancel(event);
  };
  stage.onpointercancel = ({ pointerId }) => {
    fingers.delete(pointerId);
    cancel();
  };
  stage.onpointerleave = () => hover(null);
  stage.ondblclick = (event) => onName(event) || map.zoom(2, at(event));
  const wheel = (event) => {
    event.preventDefault();
    hover(null);
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    map.zoom(Math.exp(-ZOOM_PER_PIXEL * pixels), at(event));
  };
  stage.addEventListener("wheel", wheel, { passive: false });
  stage.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const middle = map.size.map((side) => side / 2);
    if (event.key in PANS) map.pan(...PANS[event.key].map((steps) => steps * KEY_PIXELS));
    else if (event.key in ZOOMS) map.zoom(ZOOMS[event.key], middle);
    else if (event.key === "0") map.show(map.home());
    else return;
    event.preventDefault();
    hover(null);
  };
  return { cancel };
}
