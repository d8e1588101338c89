// The pointer on the map: hover, click, drag to pan or to draw a lasso, and the wheel to zoom.

const CLICK_PIXELS = 4;
const ZOOM_PER_PIXEL = 0.002;

/** `on` has hover(row or null), click(row), lasso(rows), and isLasso(), which says what a drag does. */
function wireGestures(stage, map, on) {
  let [drag, hovered] = [null, null];
  const at = ({ clientX, clientY }) => {
    const { left, top } = stage.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };
  const hover = (row) => row !== hovered && on.hover((hovered = row));
  const outline = (path) => byId("outline").setAttribute("points", path.join(" "));
  const onName = ({ target }) => Boolean(target.closest(".name"));

  stage.onpointerdown = (event) => {
    if (event.button === 0) drag = { path: [at(event)], moved: false, lasso: on.isLasso() || event.shiftKey };
  };
  stage.onpointermove = (event) => {
    const here = at(event);
    if (!event.buttons) drag = null;
    if (!drag) return hover(onName(event) ? null : map.rowAt(here));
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
      on.lasso(rowsWhere(map.fit, (row) => encloses(drag.path, map.pixelOf(row))));
    } else if (drag && !drag.moved && !onName(event)) {
      const row = map.rowAt(at(event));
      if (row !== null) on.click(row);
    }
    stage.onpointercancel();
  };
  stage.onpointercancel = () => {
    drag = null;
    outline([]);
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
}

/** A ray from a point inside a polygon crosses an odd number of its sides. */
function encloses(polygon, [x, y]) {
  let inside = false;
  let from = polygon.at(-1);
  for (const to of polygon) {
    const crosses = from[1] > y !== to[1] > y;
    if (crosses && x < from[0] + ((y - from[1]) * (to[0] - from[0])) / (to[1] - from[1])) inside = !inside;
    from = to;
  }
  return inside;
}
