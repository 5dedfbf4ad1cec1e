// Numbers as people read them.

const TIME_UNITS = ["ns", "µs", "ms", "s"];
const NUMBERS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 15 });

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** @type {(number: number) => string} */
export const grouped = (number) => NUMBERS.format(number);

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) =>
  `${grouped(number)} ${noun}${number === 1 ? "" : /(s|ch)$/.test(noun) ? "es" : "s"}`;

/** @type {(share: number) => string} */
export const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;

/**
 * Three significant digits, in the unit that suits.
 * @param {number} number
 * @param {string[]} units
 */
function scaled(number, units) {
  let unit = 0;
  for (; number >= 999.5 && unit + 1 < units.length; unit++) number /= 1000;
  return `${number.toFixed(unit === 0 ? 0 : Number(number < 99.95) + Number(number < 9.995))} ${units[unit]}`;
}

/** @type {(ns: number) => string} */
export const duration = (ns) => scaled(ns, TIME_UNITS);

/** @type {(count: number) => string} */
export const bytes = (count) => scaled(count, ["B", "kB", "MB", "GB", "TB"]);

/**
 * A time in the unit that suits `largest`, with enough digits to tell it from one that is `step` away.
 * @param {number} ns
 * @param {number} step
 */
export function instant(ns, step, largest = ns) {
  const unit = clamp(Math.floor(Math.log10(Math.max(largest, 1)) / 3), 0, 3);
  const decimals = clamp(3 * unit - Math.floor(Math.log10(Math.max(step, 1))), 0, 9);
  return `${(ns / 1000 ** unit).toFixed(decimals)} ${TIME_UNITS[unit]}`;
}
