// Questions that interrupt: forms, confirmations, and secrets that are shown once.

import { forgetLostAnswers, Problem } from "../core/api.js";
import { h, newId, show } from "../core/dom.js";
import { plainWords } from "../core/faults.js";
import { latestOnly } from "../core/latest.js";
import { capitalised } from "../core/words.js";
import { button, whileBusy } from "./buttons.js";
import { Form } from "./form.js";
import { notice } from "./notices.js";
import { ignoreEnter, raiseCover } from "./presses.js";

// With more fields than this, Enter in one of them is no sign that the rest are filled in.
const FIELDS_SENT_BY_ENTER = 3;

/** The open dialogs, topmost last, each with what Escape does to it and whether it holds typed work. */
const opened = new Map();

function open(title, content, { onEscape = close, hasUnsavedWork = () => false } = {}) {
  const id = newId();
  // The browser would close it at the second Escape, whatever the page says.
  const dialog = h("dialog", { "aria-labelledby": id, closedby: "none" }, h("h2", { id }, title), content);
  dialog.addEventListener("close", () => close(dialog));
  opened.set(dialog, { onEscape, hasUnsavedWork });
  document.body.append(dialog);
  dialog.showModal();
  raiseCover();
  return dialog;
}

function close(dialog) {
  if (!opened.delete(dialog)) return;
  dialog.close();
  dialog.remove();
  raiseCover();
}

addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !opened.size) return;
  event.preventDefault();
  const [dialog, { onEscape }] = [...opened].at(-1);
  onEscape(dialog);
});

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog:not(.secret)")) close(dialog);
}

export function dialogHasUnsavedWork() {
  return [...opened.values()].some(({ hasUnsavedWork }) => hasUnsavedWork());
}

export function dialogShowsSecret() {
  return document.querySelector("dialog.secret") !== null;
}

/**
 * Stays open until `submit(values)` succeeds, so a refusal costs the user nothing that they typed.
 * `preview(values)` gives what to show about the values as they change.
 */
export function ask({ title, text, content, fields = [], values, confirm, danger = false, preview, submit }) {
  const form = new Form(fields, values);
  const outlook = h("div.outlook", { "aria-live": "polite" });
  const accept = h(`button.button.${danger ? "destructive" : "primary"}`, confirm);

  const cancel = button("Cancel", () => leave());
  const hasUnsavedWork = () => !cancel.disabled && form.touched().length > 0;

  function leave() {
    forgetLostAnswers();
    close(dialog);
  }

  function onEscape() {
    if (!cancel.disabled && (!hasUnsavedWork() || window.confirm("Close this and lose what you typed?"))) leave();
  }

  async function send() {
    form.clearFaults();
    // A request that has left cannot be called back.
    cancel.disabled = true;
    try {
      await submit(form.read());
      close(dialog);
    } catch (problem) {
      if (!dialog.open) throw problem;
      if (problem.inDoubt) cancel.textContent = "Close";
      form.showProblem(problem.status === 412 ? explainConflict(problem) : problem);
    } finally {
      cancel.disabled = false;
    }
  }

  const element = h(
    "form.stack",
    { novalidate: true },
    text && h("p.muted", text),
    content,
    fields.length > 0 && h("div.fields", form.elements()),
    outlook,
    form.faults,
    h("footer.actions", cancel, accept),
  );
  if (preview || fields.length > FIELDS_SENT_BY_ENTER) element.onkeydown = ignoreEnter;
  element.onsubmit = (event) => {
    event.preventDefault();
    whileBusy(accept, send);
  };
  if (preview) {
    element.oninput = latestOnly(
      () => preview(form.read()),
      (answer) => show(outlook, answer),
      (problem) => show(outlook, notice("warn", null, capitalised(inWords(problem, fields)))),
    );
    element.oninput();
  }
  const dialog = open(title, element, { onEscape, hasUnsavedWork });
}

/** A problem as a sentence that names fields by their labels. */
function inWords({ message, errors = [] }, fields) {
  const labels = new Map(fields.map(({ name, label }) => [name, label]));
  const [first] = errors;
  const named = first && message.startsWith(`${first.field}: `) && labels.has(first.field);
  return plainWords(named ? `${labels.get(first.field)}: ${first.detail}` : message, labels);
}

export function showDetails(title, content) {
  const done = button("Close", () => close(dialog));
  const dialog = open(title, h("div.stack", content, h("footer.actions", done)));
}

function explainConflict({ message }) {
  if (message.startsWith("If-None-Match")) return new Problem(412, "That name is taken. Choose another.");
  return new Problem(
    412,
    "Someone else changed this while you had it open, so nothing was saved. Cancel and start again.",
  );
}

/** It outlives a change of page, and Escape does not dismiss it: there is no second chance to read it. */
export function showSecret(title, text, secret) {
  const value = h("code.secret-value", secret);
  const status = h("span.muted", { role: "status" });

  async function copy() {
    getSelection().selectAllChildren(value);
    try {
      await navigator.clipboard.writeText(secret);
      status.textContent = "Copied.";
    } catch {
      status.textContent = "Selected. Copy it with your keyboard.";
    }
  }

  const done = button("I have saved it", () => close(dialog), { look: "primary" });
  const content = [
    notice("warn", "It is shown only once.", text),
    value,
    h("footer.actions", status, button("Copy", copy), done),
  ];
  const dialog = open(title, h("div.stack", content), { onEscape() {} });
  dialog.classList.add("secret");
}
