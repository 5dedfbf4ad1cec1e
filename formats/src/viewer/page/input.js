// The pointer and the keys, and the start.

const plot = byId("plot");
/** A press that moves less than this many pixels is a click. */
const DRAG_THRESHOLD = 4;
const KEY_ZOOM = 1.5;
/** For a wheel that counts in pixels, lines or pages. */
const WHEEL_PIXELS = [1, 30, 400];

let drag = null;
let pointerX = null;

/** From the plot's left edge, and from the top of the first row. */
function placeOf(pointer) {
  const { left, top } = plot.getBoundingClientRect();
  return [pointer.clientX - left, pointer.clientY - top + scroller.scrollTop];
}

function thingUnder(pointer) {
  const [x, y] = placeOf(pointer);
  return thingAt(rowAt(y), x, y);
}

function select(thing) {
  view.selected = thing?.type === "process" || thing?.type === "event" ? thing : null;
  if (view.selected && !document.querySelector("footer.closed")) openTab("Selection");
  render();
}

plot.onpointerdown = (event) => {
  if (event.button !== 0) return;
  drag = { x: event.clientX, y: event.clientY, hasMoved: false };
  plot.setPointerCapture(event.pointerId);
};

plot.onpointermove = (event) => {
  [pointerX] = placeOf(event);
  if (!drag) return showTip(thingUnder(event), event);
  const [across, down] = [drag.x - event.clientX, drag.y - event.clientY];
  if (!drag.hasMoved && Math.hypot(across, down) < DRAG_THRESHOLD) return;
  drag = { x: event.clientX, y: event.clientY, hasMoved: true };
  plot.classList.add("dragging");
  showTip(null);
  scroller.scrollTop += down;
  pan(across);
};

plot.onpointerup = (event) => drag && !drag.hasMoved && select(thingUnder(event));
plot.addEventListener("lostpointercapture", () => {
  drag = null;
  plot.classList.remove("dragging");
});

plot.ondblclick = (event) => {
  const thing = thingUnder(event);
  if (thing?.end !== undefined) fit(thing);
  else show(whole.from, whole.to);
};

function onWheel(event) {
  event.preventDefault();
  showTip(null);
  const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * WHEEL_PIXELS[event.deltaMode]);
  if (event.shiftKey || Math.abs(across) > Math.abs(down)) pan(across || down);
  // A pinch on a touchpad comes as small turns with Ctrl.
  else zoom(Math.exp(clamp(down * (event.ctrlKey ? 0.01 : 0.003), -0.5, 0.5)), placeOf(event)[0]);
}
for (const canvas of [plot, byId("axis")]) canvas.addEventListener("wheel", onWheel, { passive: false });

byId("names").onpointermove = (event) => {
  const row = rowAt(placeOf(event)[1]);
  if (row?.track?.device) showTip({ ...row, type: "stream" }, event);
  else showTip(row?.type === "process" || row?.type === "finding" ? row.process : null, event);
};

byId("names").onclick = (event) => {
  const name = event.target.closest("button.name");
  const row = name && layout.rows.find((row) => row.name === name);
  if (!row) return;
  const ownerOf = (it) => it.group ?? it.sampled ?? it.process;
  const owner = ownerOf(row);
  owner.isOpen = !owner.isOpen;
  refresh();
  const successor = layout.rows.find((it) => ownerOf(it) === owner);
  scroller.scrollTop += successor.top - row.top;
  requestAnimationFrame(() => successor.name?.focus({ preventScroll: true }));
};

scroller.onpointerleave = () => {
  pointerX = null;
  showTip(null);
};
scroller.onscroll = render;

for (const [id, isOpen] of [
  ["expand", true],
  ["collapse", false],
]) {
  byId(id).onclick = () => {
    openAll(isOpen);
    refresh();
  };
}
byId("fit").onclick = () => show(whole.from, whole.to);

byId("search").oninput = search;
byId("search").onkeydown = (event) => {
  if (event.key === "Enter") goToMatch(event.shiftKey ? Math.max(found.at, 0) - 1 : found.at + 1);
};

function clearAll() {
  byId("search").value = "";
  byId("search").blur();
  view.selected = null;
  search();
}

const KEYS = [
  [["w", "+", "="], () => zoom(1 / KEY_ZOOM, pointerX ?? view.width / 2)],
  [["s", "-"], () => zoom(KEY_ZOOM, pointerX ?? view.width / 2)],
  [["a", "arrowleft"], () => pan(-view.width / 8)],
  [["d", "arrowright"], () => pan(view.width / 8)],
  [["arrowup"], () => scroller.scrollBy(0, -2 * HEIGHT.process)],
  [["arrowdown"], () => scroller.scrollBy(0, 2 * HEIGHT.process)],
  [["0"], () => show(whole.from, whole.to)],
  [["f"], () => view.selected && fit(view.selected)],
  [["/"], () => byId("search").focus()],
  [["escape"], clearAll],
];

document.onkeydown = (event) => {
  const isTyping = event.target === byId("search") && event.key !== "Escape";
  const binding = KEYS.find(([keys]) => keys.includes(event.key.toLowerCase()));
  if (!binding || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  showTip(null);
  binding[1]();
};

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  readColors();
  render();
});
new ResizeObserver(render).observe(scroller);

readColors();
fillHeading();
fillCards();
fillTabs();
openAtFirst(scroller.clientHeight);
refresh();
if (culprit) scrollToRowOf(culprit);
show(captured.from, captured.to);
