// The inputs of a calendar's form, and the way from a calendar to their values and back.

import { h, show } from "../core/dom.js";
import { latestOnly } from "../core/latest.js";
import { capitalised, counted } from "../core/words.js";
import { controls, Unreadable } from "../ui/controls.js";
import { Form } from "../ui/form.js";
import { notice, warningNotices } from "../ui/notices.js";
import { chips } from "../ui/parts.js";
import { rows } from "../ui/rows.js";

const MAX_FILE_BYTES = 4_000_000;
const SHOWN_FROM_FILE = 12;
const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/** The API also takes days in capitals and in full. */
function weekdays(spec, initial) {
  return controls.someOf(
    spec,
    initial?.map((day) => day.slice(0, 3).toLowerCase()),
  );
}

/** Its value has a line for each date, which may go on with the date's name. */
function dateLines(spec, initial) {
  const control = controls.lines(spec, initial);
  const dated = (line) => line.split(/[\s,]+(?=\d{4}-\d\d-\d\d)/).map((part) => part.trim());
  return { ...control, value: () => control.input.value.split("\n").flatMap(dated).filter(Boolean) };
}

function words(spec, initial) {
  const control = controls.text(spec, initial?.join(", "));
  return { ...control, value: () => control.value()?.split(/[\s,]+/).filter(Boolean) ?? null };
}

const FILE_OPTIONS = [
  {
    name: "date_order",
    label: "Order of day and month",
    control: controls.select,
    options: [
      ["", "Do not guess"],
      ["day_first", "Day first: 25/12/2027"],
      ["month_first", "Month first: 12/25/2027"],
    ],
  },
  { name: "date_column", label: "Column of dates", placeholder: "If there are several" },
];

/** FileReader, unlike `file.text()`, follows a byte-order mark of UTF-16. */
async function textOf(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error("the file is too large; export fewer entries");
  const text = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
  if (text.includes("\0")) throw new Error("the file is not UTF-8 text; save it as .ics or as CSV UTF-8");
  return text;
}

/** Its value is what the API read in the file. */
function datesFile({ api }) {
  const input = h("input", { type: "file", accept: ".ics,.csv,.tsv,.txt,text/*" });
  const options = new Form(FILE_OPTIONS);
  const optionFields = h("div.fields", { hidden: true }, options.elements());
  const result = h("div.stack", { "aria-live": "polite" });
  let found = null;

  function settle(answer, shown) {
    found = answer;
    show(result, shown);
    result.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function refuse(problem) {
    const [fault] = problem.errors ?? [];
    if (fault && fault.field !== "text") optionFields.hidden = false;
    settle(null, notice("bad", `${input.files[0]?.name}:`, fault?.detail ?? problem.message));
  }

  const read = latestOnly(
    async () => input.files[0] && api.at("calendar-files").post({ text: await textOf(input.files[0]), ...options.read() }),
    (answer) => settle(answer ?? null, answer && summary(answer)),
    refuse,
  );
  input.onchange = optionFields.oninput = () => {
    settle(null, input.files[0] && h("p.muted", "Reading the file…"));
    read();
  };

  function value() {
    if (input.files[0] && !found) throw new Unreadable("has not been read");
    return found;
  }

  return { element: [input, result, optionFields], input, state: () => JSON.stringify(found), value };
}

function summary({ dates, ranges, names, notes }) {
  const more = dates.length > SHOWN_FROM_FILE ? [`… through ${dates.at(-1)}`] : [];
  return [
    h("p", `Saving adds ${counted(dates.length, "date")} and ${counted(ranges.length, "range")}.`),
    chips([...withNames(dates.slice(0, SHOWN_FROM_FILE), names), ...more]),
    warningNotices(notes),
  ];
}

export function withNames(dates, names = {}) {
  return dates.map((day) => (names[day] ? `${day} ${names[day]}` : day));
}

export const calendarFields = (view) => [
  { name: "description", label: "Description", control: controls.paragraph, wide: true },
  {
    name: "holidays",
    label: "Holidays",
    control: rows,
    noun: "country or market",
    wide: true,
    hint: "Give a country or a market. Without a subdivision, only the whole country's holidays count.",
    columns: [
      { name: "country", label: "Country", placeholder: "GB" },
      { name: "subdivision", label: "Subdivision", placeholder: "ENG" },
      { name: "market", label: "Market", placeholder: "XNYS" },
      { name: "categories", label: "Categories", control: words, placeholder: "bank" },
      { name: "language", label: "Language", placeholder: "en" },
    ],
  },
  {
    name: "dates",
    label: "Dates",
    control: dateLines,
    rows: 3,
    code: true,
    wide: true,
    placeholder: "2027-12-25 Christmas Day",
    hint: "One a line, with its name if you like.",
  },
  {
    name: "file",
    label: "File",
    control: datesFile,
    api: view.api,
    wide: true,
    hint: "An .ics file, or a list of dates from a spreadsheet.",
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
  {
    name: "working_dates",
    label: "Working days",
    control: controls.lines,
    code: true,
    placeholder: "2027-05-31",
    hint: "One a line. This calendar excludes nothing on them.",
  },
  {
    name: "covers_until",
    label: "Covers until",
    placeholder: "2027-12-31",
    hint: "Nothing is missing up to this date, so no warning is needed before it.",
  },
];

export function formValues(calendar) {
  return calendar ? { ...calendar, dates: withNames(calendar.dates, calendar.names) } : {};
}

/** The body to save. The names of days that the form does not list, such as holidays, are kept. */
export function calendarBody({ dates: lines, file, ranges, ...others }, calendar) {
  const listed = new Set(calendar?.dates);
  const unlisted = Object.entries(calendar?.names ?? {}).filter(([day]) => !listed.has(day));
  const entries = lines.map((line) => line.trim().match(/^([^\s,]*)[\s,]*(.*)$/s).slice(1));
  const isNew = (range) => !ranges.some(({ from, to }) => from === range.from && to === range.to);
  return {
    ...others,
    dates: [...new Set([...entries.map(([day]) => day), ...(file?.dates ?? [])])],
    ranges: [...ranges, ...(file?.ranges.filter(isNew) ?? [])],
    names: { ...file?.names, ...Object.fromEntries([...unlisted, ...entries.filter(([, name]) => name)]) },
  };
}
