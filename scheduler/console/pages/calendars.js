// Exclusion calendars: the times at which the schedules that name them do not run.

import { unchangedSince } from "../core/api.js";
import { h } from "../core/dom.js";
import { capitalised, counted } from "../core/words.js";
import { button, writeButton } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { listing } from "../ui/listing.js";
import { emptyState, toast, warningNotices } from "../ui/notices.js";
import { chips, muted, pageHeader, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { comingMoves, showRevisions } from "./calendar-edits.js";
import { calendarBody, calendarFields, formValues, withNames } from "./calendar-fields.js";

const SHOWN_AT_ONCE = 8;

export async function calendarsPage(view) {
  const create = () => writeButton("New calendar", () => askForCalendar(view, null), { look: "primary", icon: "plus" });
  // Read again, because an item of a list has no ETag.
  const action = (label, name, next, look) => {
    const act = async () => next(view, await view.api.at("calendars", name).get());
    return writeButton(label, act, { look, describe: `${label} ${name}` });
  };
  const buttons = ({ name }) => [
    action("Edit", name, askForCalendar, "small"),
    button("Revisions", () => showRevisions(view, name, exclusions), { look: "small", describe: `Revisions of ${name}` }),
    action("Delete", name, askToDelete, "small danger"),
  ];
  const columns = [
    { title: "Name", look: "lead", cell: ({ name, description }) => twoLines(name, description) },
    { title: "Excludes", look: "roomy", cell: (calendar) => h("div.stack", exclusions(calendar), warningNotices(calendar.warnings)) },
    { title: "Actions", look: "buttons", cell: buttons },
  ];
  const list = await listing(view, {
    load: view.api.at("calendars").get,
    render: (calendars) => table(columns, calendars),
    empty: () =>
      emptyState(
        "calendars",
        "No calendars yet",
        "List holidays or maintenance windows once, for many schedules.",
        create(),
      ),
    everyMs: 10_000,
  });
  const lead = "Times at which schedules do not run. Each schedule reads them in its own zone.";
  return [pageHeader({ title: "Calendars", lead, actions: create() }), list.element];
}

function exclusions({ dates, ranges, weekly, holidays, names, working_dates: working, coming_holidays: coming = {} }) {
  const places = holidays.map(({ country, market, subdivision, categories }) =>
    [country ?? market, subdivision, ...(categories ?? [])].filter(Boolean).join(" "),
  );
  const days = withNames(Object.keys(coming), { ...coming, ...names });
  const entries = [
    ...weekly.map(({ days, from, to }) => `${days.map(capitalised).join(", ")} ${from ?? "00:00"} to ${to ?? "24:00"}`),
    ...ranges.map(({ from, to }) => `${from} to ${to}`),
    ...withNames(dates, names),
    ...working.map((day) => `not ${day}`),
  ];
  if (!places.length) return folded(entries);
  return [h("details", h("summary", `Holidays of ${places.join(", ")}`), chips(days)), entries.length > 0 && folded(entries)];
}

function folded(entries) {
  if (entries.length <= SHOWN_AT_ONCE) return chips(entries) || muted("Nothing");
  return h("details", h("summary", counted(entries.length, "exclusion")), chips(entries));
}

function askForCalendar(view, calendar) {
  const fields = calendarFields(view);
  const dryRun = (body) => view.api.at("calendars", calendar.name).put(body, { query: { dry_run: true } });
  ask({
    title: calendar ? `Edit ${calendar.name}` : "New calendar",
    fields: calendar ? fields : [{ name: "name", label: "Name", required: true, wide: true }, ...fields],
    values: formValues(calendar),
    confirm: "Save calendar",
    preview: calendar && ((values) => dryRun(calendarBody(values, calendar)).then(comingMoves)),
    async submit({ name = calendar.name, ...values }) {
      await view.api.at("calendars", name).put(calendarBody(values, calendar), { headers: unchangedSince(calendar) });
      toast(`Saved ${name}.`);
      await view.refresh();
    },
  });
}

function askToDelete(view, calendar) {
  ask({
    title: `Delete ${calendar.name}?`,
    text: "A calendar that a schedule uses cannot be deleted.",
    confirm: "Delete calendar",
    danger: true,
    async submit() {
      await view.api.at("calendars", calendar.name).delete({ headers: unchangedSince(calendar) });
      await view.refresh();
    },
  });
}
