// Numbers as people read them, and the only way in which text enters the document.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** Strings among `children` become text nodes, never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const grouped = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: 15 });
const counted = (number, one, many = `${one}s`) => `${grouped(number)} ${number === 1 ? one : many}`;

const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;

const TIME_UNITS = ["ns", "µs", "ms", "s"];

/** Three significant digits, in the unit that suits. */
function scaled(number, units) {
  let unit = 0;
  for (; number >= 999.5 && unit + 1 < units.length; unit++) number /= 1000;
  return `${number.toFixed(unit === 0 ? 0 : (number < 99.95) + (number < 9.995))} ${units[unit]}`;
}

const duration = (ns) => scaled(ns, TIME_UNITS);
const bytes = (count) => scaled(count, ["B", "kB", "MB", "GB", "TB"]);

/** A time in the unit that suits `largest`, with enough digits to tell it from one that is `step` away. */
function instant(ns, step, largest = ns) {
  const unit = clamp(Math.floor(Math.log10(Math.max(largest, 1)) / 3), 0, 3);
  const decimals = clamp(3 * unit - Math.floor(Math.log10(Math.max(step, 1))), 0, 9);
  return `${(ns / 1000 ** unit).toFixed(decimals)} ${TIME_UNITS[unit]}`;
}
