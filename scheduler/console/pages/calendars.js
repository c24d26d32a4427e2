// Exclusion calendars: the times at which the schedules that name them do not run.

import { unchangedSince } from "../core/api.js";
import { h } from "../core/dom.js";
import { capitalised, counted } from "../core/words.js";
import { writeButton } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { listing } from "../ui/listing.js";
import { emptyState, toast } from "../ui/notices.js";
import { chips, muted, pageHeader, twoLines } from "../ui/parts.js";
import { rows } from "../ui/rows.js";
import { table } from "../ui/table.js";

const SHOWN_AT_ONCE = 8;
const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/** The API also takes days in capitals and in full. */
function weekdays(spec, initial) {
  return controls.someOf(
    spec,
    initial?.map((day) => day.slice(0, 3).toLowerCase()),
  );
}

const FIELDS = [
  { name: "description", label: "Description", control: controls.paragraph, wide: true },
  {
    name: "dates",
    label: "Dates",
    control: controls.lines,
    rows: 3,
    code: true,
    wide: true,
    placeholder: "2027-12-25",
    hint: "One a line.",
  },
  {
    name: "ranges",
    label: "Ranges",
    control: rows,
    noun: "range",
    wide: true,
    hint: "Dates, wall times or instants. A date at the end is included, and a time is not.",
    columns: [
      { name: "from", label: "From", required: true, placeholder: "2027-08-02" },
      { name: "to", label: "To", required: true, placeholder: "2027-08-13" },
    ],
  },
  {
    name: "weekly",
    label: "Every week",
    control: rows,
    noun: "window",
    wide: true,
    columns: [
      {
        name: "days",
        label: "Days",
        control: weekdays,
        wide: true,
        options: DAYS.map((day) => [day, capitalised(day)]),
      },
      { name: "from", label: "From", placeholder: "00:00" },
      { name: "to", label: "To", placeholder: "24:00" },
    ],
  },
];

export async function calendarsPage(view) {
  const create = () => writeButton("New calendar", () => askForCalendar(view, null), { look: "primary", icon: "plus" });
  // Read again, because an item of a list has no ETag.
  const action = (label, name, next, look) => {
    const act = async () => next(view, await view.api.at("calendars", name).get());
    return writeButton(label, act, { look, describe: `${label} ${name}` });
  };
  const buttons = ({ name }) => [
    action("Edit", name, askForCalendar, "small"),
    action("Delete", name, askToDelete, "small danger"),
  ];
  const columns = [
    { title: "Name", look: "lead", cell: ({ name, description }) => twoLines(name, description) },
    { title: "Excludes", look: "roomy", cell: exclusions },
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

function exclusions({ dates = [], ranges = [], weekly = [] }) {
  const entries = [
    ...weekly.map(({ days, from, to }) => `${days.map(capitalised).join(", ")} ${from ?? "00:00"} to ${to ?? "24:00"}`),
    ...ranges.map(({ from, to }) => `${from} to ${to}`),
    ...dates,
  ];
  if (entries.length <= SHOWN_AT_ONCE) return chips(entries) || muted("Nothing");
  return h("details", h("summary", counted(entries.length, "exclusion")), chips(entries));
}

function askForCalendar(view, calendar) {
  ask({
    title: calendar ? `Edit ${calendar.name}` : "New calendar",
    fields: calendar ? FIELDS : [{ name: "name", label: "Name", required: true, wide: true }, ...FIELDS],
    values: calendar ?? {},
    confirm: "Save calendar",
    async submit({ name = calendar.name, ...content }) {
      await view.api.at("calendars", name).put(content, { headers: unchangedSince(calendar) });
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
