// One press does one thing. A click can put another button under the pointer: the next row's, the opposite action,
// or a dialog's. So that spot is covered for as long as a double click takes.

import { h } from "../core/dom.js";

const DOUBLE_CLICK_MS = 500;

const cover = h("div.press-cover", { popover: "manual", onmousedown: (event) => event.preventDefault() });
let pressed = null;
let timer = null;

addEventListener(
  "click",
  (event) => {
    pressed = event.detail > 0 ? event.target.closest("button.button:not(.repeatable)") : null;
    if (!pressed) return;
    Object.assign(cover.style, { left: `${event.clientX}px`, top: `${event.clientY}px` });
    coverPress(pressed);
  },
  { capture: true },
);

// A key that is held down would go on to press whatever gets the focus next.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
});

/** Starts the wait again, if `element` is what was last clicked. */
export function coverPress(element) {
  if (element !== pressed) return;
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = null;
    cover.remove();
  }, DOUBLE_CLICK_MS);
  raiseCover();
}

/** Puts the cover above the topmost dialog, outside which nothing can take a click. */
export function raiseCover() {
  if (timer === null) return;
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(cover);
  cover.showPopover();
}

/** A `keydown` handler for a form that only its button may submit, as it has more to look at than one field. */
export function ignoreEnter(event) {
  if (event.key === "Enter" && event.target.matches("input:not([type=file]), select")) event.preventDefault();
}
