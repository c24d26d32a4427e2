// Questions that interrupt: forms, confirmations, and secrets that are shown once.

import { Problem } from "../core/api.js";
import { h, newId, show } from "../core/dom.js";
import { latestOnly } from "../core/latest.js";
import { capitalised } from "../core/words.js";
import { button, whileBusy } from "./buttons.js";
import { Form } from "./form.js";
import { notice } from "./notices.js";

function open(title, content) {
  const id = newId();
  const dialog = h("dialog", { "aria-labelledby": id }, h("h2", { id }, title), content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog:not(.secret)")) dialog.close();
}

/**
 * Stays open until `submit(values)` succeeds, so a refusal costs the user nothing that they typed.
 * `preview(values)` gives what to show about the values as they change.
 */
export function ask({ title, text, content, fields = [], values, confirm, danger = false, preview, submit }) {
  const form = new Form(fields, values);
  const outlook = h("div.outlook", { "aria-live": "polite" });
  const accept = h(`button.button.${danger ? "destructive" : "primary"}`, confirm);

  async function send() {
    form.clearFaults();
    try {
      await submit(form.read());
      dialog.close();
    } catch (problem) {
      form.showProblem(problem.status === 412 ? explainConflict(problem) : problem);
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
    h(
      "footer.actions",
      button("Cancel", () => dialog.close()),
      accept,
    ),
  );
  element.onsubmit = (event) => {
    event.preventDefault();
    whileBusy(accept, send);
  };
  if (preview) {
    element.oninput = latestOnly(
      () => preview(form.read()),
      (answer) => show(outlook, answer),
      (problem) => show(outlook, notice("warn", null, capitalised(problem.message))),
    );
    element.oninput();
  }
  const dialog = open(title, element);
}

export function showDetails(title, content) {
  const close = button("Close", () => dialog.close());
  const dialog = open(title, h("div.stack", content, h("footer.actions", close)));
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

  const done = button("I have saved it", () => dialog.close(), { look: "primary" });
  const content = [
    notice("warn", "It is shown only once.", text),
    value,
    h("footer.actions", status, button("Copy", copy), done),
  ];
  const dialog = open(title, h("div.stack", content));
  dialog.classList.add("secret");
  dialog.oncancel = (event) => event.preventDefault();
}
