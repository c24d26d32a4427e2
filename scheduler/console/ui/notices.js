// Telling the user something: in the page, in place of content, or in passing.

import { h } from "../core/dom.js";
import { capitalised } from "../core/words.js";
import { icon } from "./icons.js";

const TOAST_MS = { good: 4000, bad: 12_000 };

/** `tone` is info, good, warn or bad. */
export function notice(tone, title, ...content) {
  return h(`div.notice.${tone}`, icon(tone), h("div", title && h("strong", title, " "), content));
}

/** One notice for each of the API's `warnings`. */
export function warningNotices(warnings) {
  return warnings.map((warning) => notice("warn", null, capitalised(warning)));
}

export function emptyState(iconName, title, text, ...actions) {
  return h("div.empty", icon(iconName), h("h2", title), h("p", text), h("div.actions", actions));
}

export function errorState(error, retry) {
  if (error.status === undefined) console.error(error);
  const lasting = [403, 404].includes(error.status);
  return h(
    "div.empty.failure",
    { role: "alert" },
    icon("warn"),
    h("p", capitalised(error.message)),
    lasting ? h("a.button", { href: "#/" }, "Go to the start") : h("button.button", { onclick: retry }, "Try again"),
  );
}

export function toast(text, tone = "good") {
  const element = h(`div.toast.${tone}`, icon(tone), h("span", text));
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS[tone]);
}
