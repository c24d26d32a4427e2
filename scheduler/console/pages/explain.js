// The "What happened at…?" box.

import { h, show } from "../core/dom.js";
import { spelled, stamp } from "../core/time.js";
import { button, whileBusy } from "../ui/buttons.js";
import { Form } from "../ui/form.js";
import { badge } from "../ui/parts.js";
import { table } from "../ui/table.js";

const FIELDS = [
  {
    name: "at",
    label: "What happened at…?",
    required: true,
    placeholder: "2027-03-14 02:30",
    hint: "A date or a wall time in the schedule's zone, or an instant with its offset.",
  },
  { name: "to", label: "Through", placeholder: "Optional" },
];

export function explainBox(view, api) {
  const form = new Form(FIELDS);
  const answer = h("div.explanation", { "aria-live": "polite" });
  const submit = h("button.button", "Explain");
  const openRun = (id) => id && button("Open the run", view.href("runs", id), { look: "small" });
  const columns = [
    { title: "Time", look: "lead tight", cell: (entry) => spelled(entry.local) },
    { title: "Verdict", look: "tight", cell: (entry) => badge(entry.verdict) },
    { title: "Why", cell: (entry) => entry.summary },
    { title: "Actions", look: "buttons", cell: (entry) => openRun(entry.run_id) },
  ];

  async function explain() {
    form.clearFaults();
    try {
      const { at, to } = form.read();
      await (to || /^[\d-]+$/.test(at) ? explainRange({ from: at, to }) : explainTime(at));
    } catch (problem) {
      show(answer);
      for (const fault of problem.errors ?? []) if (fault.field === "from") fault.field = "at";
      form.showProblem(problem);
    }
  }

  async function explainTime(at) {
    const { verdict, in_pause: inPause, summary, run, before, after, zone } = await api.at("explain").get({ at });
    const links = [openRun(run?.id), neighbour("Before", before, zone), neighbour("After", after, zone)];
    const state = inPause && verdict === "not_due" ? "paused" : verdict;
    show(answer, h("p", badge(state), " ", summary), h("div.actions", links));
  }

  async function explainRange(period, cursor, earlier = []) {
    const page = await api.at("explanations").get({ ...period, cursor, limit: 25 });
    const entries = [...earlier, ...page.items];
    const more = () => explainRange(period, page.next, entries);
    show(
      answer,
      h("p", page.summary ?? `Times are in ${page.zone}.`),
      entries.length > 0 && table(columns, entries, (entry) => entry.at),
      h("div.actions", page.next && button("Show more", more, { look: "small" })),
    );
  }

  function neighbour(label, instant, zone) {
    const jump = () => {
      form.enter("at", instant);
      return explain();
    };
    return instant && button(`${label}: ${stamp(instant, zone)}`, jump, { look: "small" });
  }

  function onsubmit(event) {
    event.preventDefault();
    whileBusy(submit, explain);
  }

  return h("form.card.explain", { onsubmit }, h("div.row", form.elements(), submit), form.faults, answer);
}
