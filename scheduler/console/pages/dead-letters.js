// The runs that could not be delivered, and redriving them in bulk.

import { onlyOnce } from "../core/api.js";
import { h } from "../core/dom.js";
import { capitalised, counted, spaced } from "../core/words.js";
import { writeButton } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { listing } from "../ui/listing.js";
import { emptyState, notice, toast } from "../ui/notices.js";
import { pageHeader, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { redriveButton } from "./run.js";
import { attemptResult, PERIOD_FIELDS, scheduleColumn, scheduledColumn } from "./runs.js";

const FILTERS = [{ name: "target", label: "Target", placeholder: "Any", wide: true }, ...PERIOD_FIELDS];

export async function deadLettersPage(view) {
  const columns = [
    scheduledColumn(view),
    scheduleColumn(view),
    {
      title: "Target",
      look: "name",
      cell: ({ target }) => target && h("a.plain", { href: view.href("targets", target) }, target),
    },
    { title: "Why", look: "roomy", cell: why },
    { title: "Actions", look: "buttons", cell: (run) => redriveButton(view, run, { look: "small" }) },
  ];
  const list = await listing(view, {
    filters: FILTERS,
    load: view.api.at("dead-letters").get,
    render: (runs) => table(columns, runs),
    empty: () =>
      emptyState("good", "No dead letters", "A run that cannot be delivered waits here until you redrive it."),
  });
  const redriveAll = () => askToRedrive(view, list.filters());
  return [
    pageHeader({
      title: "Dead letters",
      lead: "Runs that could not be delivered. Repair the target, then redrive them under their own ids.",
      actions: writeButton("Redrive in bulk…", redriveAll, { look: "primary", icon: "redrive" }),
    }),
    list.element,
  ];
}

function why({ cause, attempts }) {
  const last = attempts.at(-1);
  return twoLines(capitalised(spaced(cause)), last && (last.error ?? attemptResult(last)));
}

function askToRedrive(view, filters) {
  const redrive = view.api.at("redrive");
  const headers = onlyOnce();
  ask({
    title: "Redrive dead letters",
    text: "The oldest go first, paced so that runs that are on time are not held up.",
    fields: FILTERS,
    values: filters,
    confirm: "Redrive them",
    async preview(scope) {
      const { count, more } = await redrive.post({ ...scope, dry_run: true });
      return notice(
        "info",
        `${counted(count, "run")} would be redriven.`,
        more && "More match than one request takes.",
      );
    },
    async submit(scope) {
      const { count, more } = await redrive.post(scope, { headers });
      toast(`Redrove ${counted(count, "run")}.${more ? " More remain: redrive again once these have gone." : ""}`);
      await view.refresh();
    },
  });
}
