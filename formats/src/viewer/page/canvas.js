// The stretch of time on screen, the colours, and the strokes that rows are painted with.

/** The stretch of time on screen, and the plot's size in CSS pixels. */
const view = { from: 0, to: 1, width: 1, height: 1, selected: null, isSearching: false, showsPath: false };
const xOf = (time) => ((time - view.from) / (view.to - view.from)) * view.width;
const timeAt = (x) => view.from + (x / view.width) * (view.to - view.from);

const FONT = "11px system-ui, sans-serif";
const DIMMED = 0.18;
const HUES = [210, 150, 45, 275, 185, 320, 95, 240];
const colors = {};

function readColors() {
  const style = getComputedStyle(document.documentElement);
  const names = "paper band line ink faint process forked hot on-hot warm warning warning-paper focus cpu rss pss";
  for (const name of `${names} gpu range-tone grey-range`.split(" ")) {
    colors[name] = style.getPropertyValue(`--${name}`);
  }
  for (const label of labels) label.fill = null;
}

/** The target's colour gives only the hue, so that text is legible on every range. */
function fillOf({ name, color }) {
  if (color === undefined) {
    const hash = [...name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) >>> 0, 0);
    return `hsl(${HUES[hash % HUES.length]} ${colors["range-tone"]})`;
  }
  const [red, green, blue] = [16, 8, 0].map((shift) => (color >>> shift) & 255);
  if (Math.max(red, green, blue) - Math.min(red, green, blue) < 24) return colors["grey-range"];
  const hue = (Math.atan2(Math.sqrt(3) * (green - blue), 2 * red - green - blue) * 180) / Math.PI;
  return `hsl(${hue} ${colors["range-tone"]})`;
}

function cleared(canvas, height) {
  const [across, down] = [view.width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  Object.assign(canvas.style, { width: `${view.width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: FONT, textBaseline: "middle" });
}

function fill(pen, color, x, y, width, height) {
  pen.fillStyle = color;
  pen.fillRect(x, y, width, height);
}

/** The left edge and width of a stretch of time, at least a pixel wide and cut to the screen. */
function extentOf(start, end) {
  const left = Math.max(xOf(start), -4);
  return [left, Math.max(Math.min(xOf(end), view.width + 4) - left, 1)];
}

/** Writes as much of `words` as fits. */
function caption(pen, color, words, x, y, room) {
  if (room < 16) return;
  let shown = words.slice(0, room / 3);
  for (let width; shown && (width = pen.measureText(shown).width) > room;) {
    shown = shown.slice(0, Math.min(shown.length - 1, (shown.length * room) / width));
  }
  if (shown.length < Math.min(words.length, 4)) return;
  pen.fillStyle = color;
  pen.fillText(shown === words ? words : `${shown.slice(0, -2)}…`, x, y + 0.5);
}

function outline(pen, color, x, y, width, height) {
  Object.assign(pen, { strokeStyle: color, lineWidth: 2 }).strokeRect(x, y, width, height);
}
