// Signing in with a token.

import { Problem, resource } from "../core/api.js";
import { h } from "../core/dom.js";
import { session } from "../core/session.js";
import { whileBusy } from "../ui/buttons.js";
import { Form } from "../ui/form.js";
import { notice } from "../ui/notices.js";
import { brand } from "../ui/shell.js";

const TOKEN_FIELD = {
  name: "token",
  label: "Token",
  type: "password",
  required: true,
  hint: "A tenant's key, or the operator's token. It is kept only until you close this tab.",
};

export function signInPage(reason, onSignedIn) {
  const form = new Form([TOKEN_FIELD]);
  const submit = h("button.button.primary", "Sign in");

  async function signIn() {
    try {
      const token = form.read().token.replace(/^(Bearer\s+|DUECOURSE_TOKEN=)/, "");
      if (/[^ -~]/.test(token)) throw new Problem(422, "That is not a token: it has characters outside plain ASCII.");
      session.begin(token, await resource("whoami").get({}, { token }));
      onSignedIn();
    } catch (problem) {
      form.showProblem(problem);
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    whileBusy(submit, signIn);
  }

  return h(
    "main.sign-in",
    h("div.brand", brand()),
    h(
      "form.card.stack",
      { onsubmit },
      h("h1", "Sign in"),
      reason && notice("warn", null, reason),
      form.elements(),
      form.faults,
      submit,
    ),
    h(
      "p.muted",
      "On a local stack, the token is ",
      h("code", "DUECOURSE_TOKEN"),
      " in ",
      h("code", ".duecourse/env"),
      ".",
    ),
  );
}
