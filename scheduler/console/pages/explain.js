// The "What happened at…?" box.

import { h, show } from "../core/dom.js";
import { stamp } from "../core/time.js";
import { button, whileBusy } from "../ui/buttons.js";
import { Form } from "../ui/form.js";
import { badge } from "../ui/parts.js";

const FIELD = {
  name: "at",
  label: "What happened at…?",
  required: true,
  placeholder: "2027-03-14 02:30",
  hint: "A wall time in the schedule's zone, or an instant with its offset.",
};

export function explainBox(view, api) {
  const form = new Form([FIELD]);
  const answer = h("div.explanation", { "aria-live": "polite" });
  const submit = h("button.button", "Explain");

  async function explain() {
    form.clearFaults();
    try {
      const at = form.read().at.replace(/^(\d{4}-\d\d-\d\d) +/, "$1T");
      const { verdict, summary, run, before, after } = await api.at("explain").get({ at });
      const links = [
        run && button("Open the run", view.href("runs", run.id), { look: "small" }),
        neighbour("Before", before),
        neighbour("After", after),
      ];
      show(answer, h("p", badge(verdict), " ", summary), h("div.actions", links));
    } catch (problem) {
      show(answer);
      form.showProblem(problem);
    }
  }

  function neighbour(label, instant) {
    const jump = () => {
      form.enter("at", instant);
      return explain();
    };
    return instant && button(`${label}: ${stamp(instant)}`, jump, { look: "small" });
  }

  function onsubmit(event) {
    event.preventDefault();
    whileBusy(submit, explain);
  }

  return h("form.card.explain", { onsubmit }, h("div.row", form.elements(), submit), form.faults, answer);
}
