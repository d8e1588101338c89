// What both pages share. The template joins the scripts into one module, in the order of their needs.

const ARRAYS = {
  uint8: Uint8Array,
  uint16: Uint16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

const byId = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, k) => k);
const whole = new Intl.NumberFormat("en-US").format;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const digits = (value, count = 3) => String(Number(value.toPrecision(count)));

/** An element. Strings among the children become text, never markup. */
function element(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = Object.assign(document.createElement(name), properties);
  node.classList.add(...classes);
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return `${(100 * share).toFixed(share === 1 ? 0 : 1)}%`;
}

function warn(message) {
  byId("warnings").append(element("p.warning", {}, message));
}

function bytesOf(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  return bytes;
}

/** Arrays come back flat and typed, with their `shape`. */
function restored(value) {
  if (value === null || typeof value !== "object") return value;
  if (value.dtype && value.shape) {
    return Object.assign(new ARRAYS[value.dtype](bytesOf(value.base64).buffer), { shape: value.shape });
  }
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value))
    value[key] = restored(value[key]);
  return value;
}

/** Unpack what packing.py wrote and hand it to `start`. The body says when the page is ready. */
async function openPage(start) {
  try {
    const packed = new Response(bytesOf(byId("findings").value)).body;
    await start(restored(await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json()));
    document.body.dataset.ready = "true";
  } catch (error) {
    warn(`This page could not be drawn: ${error.message}`);
    throw error;
  }
}
