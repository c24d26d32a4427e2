// Buttons, and links that look like them.

import { h } from "../core/dom.js";
import { session } from "../core/session.js";
import { capitalised } from "../core/words.js";
import { icon } from "./icons.js";
import { toast } from "./notices.js";
import { coverPress } from "./presses.js";

/**
 * `action` is an address or a function. `look` is any of primary, danger, small and quiet, and repeatable for a
 * button that people press several times in a row.
 */
export function button(label, action, { look = "", icon: iconName, describe } = {}) {
  const attributes = { class: `button ${look}`, "data-key": label, "aria-label": describe };
  const content = [iconName && icon(iconName), label];
  if (typeof action === "string") return h("a", { ...attributes, href: action }, content);
  const onclick = (event) => whileBusy(event.currentTarget, action);
  return h("button", { ...attributes, type: "button", onclick }, content);
}

/** Nothing, for a key that may only read. */
export function writeButton(...parts) {
  return session.canWrite ? button(...parts) : null;
}

/** Ignores further presses until `work` ends. Disabling the button would drop the keyboard's focus. */
export async function whileBusy(element, work) {
  if (element.hasAttribute("aria-busy")) return;
  element.setAttribute("aria-busy", "true");
  try {
    await work();
  } catch (error) {
    if (error.status === undefined) console.error(error);
    toast(capitalised(error.message), "bad");
  } finally {
    element.removeAttribute("aria-busy");
    coverPress(element);
  }
}
