// The colours, and the strokes that the timeline and the flame graph are painted with.

/** @typedef {CanvasRenderingContext2D} Pen */

const FONT = "11px system-ui, sans-serif";
const HUES = [210, 150, 45, 275, 185, 320, 95, 240];
/** A colour whose channels differ by less than this has no hue to speak of, and is painted grey. */
const LEAST_CHROMA = 24;
/** The opacity of what a search has not found. */
export const DIMMED = 0.18;

/** @type {Map<string, string>} */
const known = new Map();

/** Call it when the colour scheme changes. */
export const forgetColors = () => known.clear();

/** One of those that page.css names. @param {string} name */
export function color(name) {
  const value = known.get(name) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  known.set(name, value);
  return value;
}

/** @param {string} name */
function colorByName(name) {
  let hash = 0;
  for (let at = 0; at < Math.min(name.length, 64); at++) hash = (hash * 31 + name.charCodeAt(at)) >>> 0;
  return `hsl(${HUES[hash % HUES.length]} ${color("range-tone")})`;
}

/** The target's colour gives only the hue, so that text is legible on every range. @param {Label} label */
export function colorOfLabel({ name, color: argb }) {
  if (argb === undefined) return colorByName(name);
  const [red, green, blue] = [16, 8, 0].map((shift) => (argb >>> shift) & 255);
  if (Math.max(red, green, blue) - Math.min(red, green, blue) < LEAST_CHROMA) return color("grey-range");
  const hue = (Math.atan2(Math.sqrt(3) * (green - blue), 2 * red - green - blue) * 180) / Math.PI;
  return `hsl(${hue} ${color("range-tone")})`;
}

/** The user's own functions have colours, and libraries' are muted. @param {Callable} callable */
export function colorOfCallable({ kind, name }) {
  if (kind === "python" || kind === "native") return colorByName(name);
  return color(kind === "native-library" ? "native-library" : "library");
}

/**
 * Sizes a canvas in CSS pixels, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function cleared(canvas, width, height) {
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = /** @type {Pen} */ (canvas.getContext("2d"));
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  return pen;
}

/** @type {(pen: Pen, style: string, x: number, y: number, width: number, height: number) => void} */
export function fill(pen, style, x, y, width, height) {
  pen.fillStyle = style;
  pen.fillRect(x, y, width, height);
}

/** @type {(pen: Pen, x: number, y: number, width: number, height: number) => void} */
export function outline(pen, x, y, width, height) {
  Object.assign(pen, { strokeStyle: color("focus"), lineWidth: 2 }).strokeRect(x, y, width, height);
}

/**
 * Writes as much of `words` as fits.
 * @type {(pen: Pen, style: string, words: string, x: number, y: number, room: number) => void}
 */
export function caption(pen, style, words, x, y, room) {
  if (room < 16) return;
  let shown = words.slice(0, room / 3);
  for (let width; shown && (width = pen.measureText(shown).width) > room;) {
    shown = shown.slice(0, Math.min(shown.length - 1, (shown.length * room) / width));
  }
  if (shown.length < Math.min(words.length, 4)) return;
  pen.fillStyle = style;
  pen.fillText(shown === words ? words : `${shown.slice(0, -2)}…`, x, y + 0.5);
}
