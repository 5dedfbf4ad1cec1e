// The only way in which text enters the document.

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Strings among `children` become text nodes, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children) if (child) made.append(child);
  return made;
}

/**
 * @param {string} className
 * @param {(event: MouseEvent) => void} onClick
 * @param {Child[]} children
 */
export function button(className, onClick, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", onClick);
  return made;
}

/** @param {boolean | null} isOpen Null for something that cannot be opened. */
export function twisty(isOpen) {
  return element("span", isOpen === null ? "twisty" : isOpen ? "twisty open" : "twisty closed");
}

/**
 * Shows the tooltip beside the pointer, or with no contents hides it.
 * @param {HTMLElement | null} contents
 * @param {{clientX: number, clientY: number}} [pointer]
 */
export function showTip(contents, pointer) {
  const tip = byId("tip");
  tip.hidden = !contents;
  if (!contents || !pointer) return;
  tip.replaceChildren(contents);
  /** @type {(at: number, size: number, room: number) => number} */
  const beside = (at, size, room) => Math.max(at + 14 + size > room ? at - 14 - size : at + 14, 0);
  const x = beside(pointer.clientX, tip.offsetWidth, innerWidth);
  tip.style.translate = `${x}px ${beside(pointer.clientY, tip.offsetHeight, innerHeight)}px`;
}
