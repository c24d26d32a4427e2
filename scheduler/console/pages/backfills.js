// A schedule's backfills: starting one after a dry run, following it, and cancelling it.

import { h, show } from "../core/dom.js";
import { withQuery } from "../core/locations.js";
import { now, stamp } from "../core/time.js";
import { counted, number } from "../core/words.js";
import { writeButton } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { listing } from "../ui/listing.js";
import { emptyState, notice, toast, warningNotices } from "../ui/notices.js";
import { badge, chips, time, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";

const DAY_MS = 86_400_000;
const rangeFields = (zone) => [
  { name: "from", label: "From", control: controls.time, zone, required: true },
  { name: "to", label: "Through", control: controls.time, zone, through: true, past: true, required: true },
  {
    name: "allow_repeats",
    label: "Allow repeats",
    control: controls.checkbox,
    wide: true,
    hint: "After a restore of the database, also run instants that may have run before it.",
  },
];

export async function backfillsTab(view, api) {
  const backfills = api.at("backfills");
  const [{ zone }] = (await api.at("versions").get({ limit: 1 })).items;
  const warnings = h("div.stack", { role: "status" });
  const onStart = (started) => show(warnings, warningNotices(started.warnings));
  const start = () =>
    writeButton("Backfill…", () => askToBackfill(view, backfills, { zone, ...lastDay() }, onStart), { look: "primary starts-work" });
  const list = await listing(view, {
    load: backfills.get,
    render: (items) => [h("div.actions", start()), table(columns(view, backfills, zone), items)],
    empty: () =>
      emptyState("redrive", "No backfills", "A backfill runs the past instants that never ran, each once.", start()),
    everyMs: 1500,
  });
  return [warnings, list.element];
}

function lastDay() {
  const end = Math.floor(now() / 1000) * 1000 - 5000; // a little back, because the server refuses the future
  return { from: new Date(end - DAY_MS).toJSON(), to: new Date(end).toJSON() };
}

export function askToBackfill(view, backfills, { zone, ...values }, onStart) {
  ask({
    title: "Backfill",
    text: "Runs the instants in this range that never ran, each under the version that was then in force.",
    fields: rangeFields(zone),
    values,
    confirm: "Start backfill",
    preview: async (range) => estimate(await backfills.post({ ...range, dry_run: true }), zone),
    async submit(range) {
      onStart(await backfills.post(range));
      await view.refresh();
    },
  });
}

function estimate({ would_run: count, already_ran: ran, truncated, sample, warnings }, zone) {
  const title = `${truncated ? "At least " : ""}${counted(count, "instant")} would run.`;
  const first = sample.slice(0, 3).map((instant) => stamp(instant, zone));
  const counts = notice("info", title, `${number(ran)} already ran. `, chips(first));
  return h("div.stack", counts, warningNotices(warnings));
}

function columns(view, backfills, zone) {
  async function cancel({ id }) {
    await backfills.at(id).delete();
    toast("Cancelled. The runs that it has already made go on.");
    await view.refresh();
  }
  return [
    { title: "Range", cell: (each) => twoLines(time(each.from, zone), ["through ", time(each.to, zone)]) },
    { title: "State", cell: (each) => stateCell(view, each) },
    { title: "Progress", cell: progress },
    { title: "Started", cell: (each) => twoLines(time(each.created_at), each.created_by_name ?? each.created_by) },
    {
      title: "Actions",
      look: "buttons",
      cell: (each) => each.state === "running" && writeButton("Cancel backfill", () => cancel(each), { look: "small" }),
    },
  ];
}

/** A backfill is done once it has made its runs, however they then end. */
function stateCell(view, { state, runs_failed: failed, from, to }) {
  if (!failed) return badge(state, state === "done" ? "plain" : undefined);
  const query = { state: "failed", origin: "backfill", since: from, until: to };
  const link = h("a", { href: withQuery(view.href("schedules", view.params.name, "runs"), query) }, `${counted(failed, "run")} failed`);
  return twoLines(badge(state, "bad"), link);
}

function progress({ progress: value, runs_created: made, already_ran: ran }) {
  return twoLines(
    h("progress", { value, "aria-label": "Progress" }),
    `${counted(made, "run")} made, ${number(ran)} already ran`,
  );
}
