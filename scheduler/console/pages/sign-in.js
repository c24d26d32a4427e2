// Signing in at the provider, or with a token.

import { Problem } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { beginSession, goToProvider, openProvider, providerName } from "../core/provider.js";
import { capitalised } from "../core/words.js";
import { button, whileBusy } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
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

function useToken(entered) {
  const token = entered.replace(/^(Bearer\s+|DUECOURSE_TOKEN=)/, "");
  if (/[^ -~]/.test(token)) throw new Problem(422, "That is not a token: it has characters outside plain ASCII.");
  return beginSession(token);
}

/** Stays hidden unless the service has a provider. `signIn(showProblem)` is what its button does. */
function providerChoice(signIn) {
  const element = h("div.stack.provider", { hidden: true });
  const trouble = h("div.faults", { role: "alert" });
  const showProblem = ({ message }) => show(trouble, notice("bad", null, capitalised(message)));
  const offer = (name) => {
    const choose = button(`Sign in with ${name}`, () => signIn(showProblem).catch(showProblem), { look: "primary" });
    show(element, [choose, trouble, h("p.muted", "or use a token")]);
    element.hidden = false;
  };
  providerName().then(
    (name) => name && offer(name),
    () => {}, // The form for a token will say what is wrong.
  );
  return element;
}

/** Asks on top of the page, whose typed work stays. */
export function askToSignInAgain(reason, onSignedIn) {
  const choice = providerChoice((showProblem) =>
    openProvider((problem) => {
      if (problem) return showProblem(problem);
      choice.closest("dialog")?.close();
      onSignedIn();
    }),
  );
  ask({
    title: "Sign in again",
    text: `${reason} What you typed is still here, and is not saved yet.`,
    content: choice,
    fields: [{ ...TOKEN_FIELD, wide: true }],
    confirm: "Sign in",
    submit: ({ token }) => useToken(token).then(onSignedIn),
  });
  return choice.closest("dialog");
}

export function signInPage(reason, onSignedIn) {
  const form = new Form([TOKEN_FIELD]);
  const submit = h("button.button.primary", "Sign in");

  async function signIn() {
    try {
      await useToken(form.read().token);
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
      providerChoice(goToProvider),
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
