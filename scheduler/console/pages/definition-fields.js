// Every field of a schedule: how it is labelled, edited and shown.

import { indent, writeJson } from "../core/json.js";
import { duration, stamp } from "../core/time.js";
import { controls } from "../ui/controls.js";
import { pairs } from "../ui/rows.js";
import { delivery, describeDelivery } from "./delivery-field.js";

const { checkbox, json, lines, number, paragraph, seconds, select, someOf, time } = controls;

const MISSED = [
  ["latest", "Run only the latest"],
  ["all", "Run them all"],
  ["skip", "Skip them"],
];
const OVERLAP = [
  ["allow", "Start the next anyway"],
  ["skip", "Skip the next"],
  ["buffer_one", "Keep one waiting"],
  ["buffer_all", "Keep all waiting"],
  ["replace", "Cancel it and start the next"],
];
const COMPLETION = [
  ["delivery", "It is delivered"],
  ["reported", "The job reports its outcome"],
];
const ON_EXCLUDED = [
  ["skip", "Skip the run"],
  ["next", "Next working day"],
  ["previous", "Previous working day"],
  ["modified_next", "Next, within the month"],
  ["modified_previous", "Previous, within the month"],
];
const ENCODINGS = [
  ["json", "JSON"],
  ["text", "Text"],
  ["base64", "Base64"],
];
const BREAKER_HINT = "Leave empty to never pause.";
const ownZone = (of) => of("zone").trim() || "UTC";

/** The options, by the title of their folded section in the editor. */
export const OPTION_SECTIONS = {
  "Completion and overlap": [
    { name: "completion", label: "A run ends when", control: select, options: COMPLETION },
    {
      name: "work_timeout_s",
      label: "Work time-out",
      control: seconds,
      required: true,
      hint: "With no report or heartbeat for this long, the run is unknown.",
    },
    {
      name: "deadline_s",
      label: "Deadline",
      control: seconds,
      placeholder: "None",
      hint: "A run that has not succeeded this long after its instant fails and alerts. Skipped instants alert too.",
    },
    { name: "overlap_policy", label: "While a run is open", control: select, options: OVERLAP },
  ],
  "Missed instants": [
    { name: "missed_policy", label: "Missed instants", control: select, options: MISSED },
    {
      name: "late_after_s",
      label: "Missed after",
      control: seconds,
      required: true,
      hint: "An instant decided later than this is missed.",
    },
    {
      name: "catchup_horizon_s",
      label: "Catch-up horizon",
      control: seconds,
      placeholder: "Default",
      hint: "Older missed instants never run. If empty, 30 days when only the latest runs, and otherwise a day.",
    },
  ],
  "Retries and automatic pause": [
    {
      name: "attempt_budget",
      label: "Attempts per run",
      control: number,
      required: true,
      hint: "1 means at most once.",
    },
    {
      name: "backoff_s",
      label: "First retry after",
      control: seconds,
      required: true,
      hint: "The wait doubles, up to an hour.",
    },
    {
      name: "disable_after_failures",
      label: "Pause after failed runs",
      control: number,
      hint: `In a row. ${BREAKER_HINT}`,
    },
    { name: "disable_after_s", label: "Failing for at least", control: seconds, hint: BREAKER_HINT },
  ],
  "Bounds, jitter and calendars": [
    { name: "starts_at", label: "Starts", control: time, zone: ownZone },
    { name: "ends_at", label: "Ends", control: time, zone: ownZone, through: true },
    { name: "max_runs", label: "Most runs", control: number, hint: "Skipped runs do not count." },
    {
      name: "jitter_s",
      label: "Jitter",
      control: seconds,
      required: true,
      hint: "Spreads load by delaying each dispatch up to this long.",
    },
    { name: "calendars", label: "Exclusion calendars", control: lines, wide: true, hint: "Their names." },
    { name: "on_excluded", label: "On an excluded day", control: select, options: ON_EXCLUDED },
    {
      name: "offset_days",
      label: "Working days to add",
      control: number,
      signed: true,
      required: true,
      hint: "Counted from there. A negative number counts back.",
    },
    { name: "delete_when_done", label: "Delete after the last run", control: checkbox, wide: true },
  ],
};

/** In the order in which a definition is shown. */
export const TERM_FIELDS = [
  { name: "description", label: "Description", control: paragraph, wide: true },
  { name: "zone", label: "Time zone", hint: "Such as Europe/Paris. A rule that names a zone fills it in." },
  { name: "target", label: "Target", wide: true, hint: "With none, each run is a schedule.triggered event on Kafka." },
  {
    name: "payload",
    label: "Payload",
    control: json,
    wide: true,
    hint: "Any JSON, up to 256 KiB. Each run carries it.",
  },
  {
    name: "payload_encoding",
    label: "Payload encoding",
    control: select,
    options: ENCODINGS,
    wide: true,
    hint: 'For text or base64, write the payload as one string in double quotes, such as "a,b\\n".',
  },
  { name: "delivery", label: "Delivery", control: delivery, wide: true },
  { name: "labels", label: "Labels", control: pairs, noun: "label", wide: true },
  ...Object.values(OPTION_SECTIONS).flat(),
];

/** `targets` and `calendars` are first pages. Where one holds them all the user picks, and otherwise types. */
export function editorFields({ zones, targets, calendars }) {
  const extras = { zone: { suggestions: zones.items } };
  if (targets.next) {
    extras.target = { suggestions: targets.items.map(({ name }) => name) };
  } else {
    const options = targets.items.map(({ name, kind }) => [name, `${name} (${kind})`]);
    extras.target = { control: select, options: [["", "None: publish an event"], ...options] };
  }
  if (!calendars.next) {
    const options = calendars.items.map(({ name }) => [name, name]);
    extras.calendars = { control: someOf, options, hint: options.length ? null : "This tenant has no calendars." };
  }
  return TERM_FIELDS.map((field) => ({ ...field, ...extras[field.name] }));
}

/** The label and text of each field. The text of one that is not set is empty. */
export function describeDefinition(definition, zone = definition.zone) {
  const { recurrence } = definition;
  const rule = (recurrence.any ?? [recurrence]).flatMap(Object.entries).filter(([, text]) => text !== null);
  return [
    ["Rule", rule.map(([part, text]) => `${part}: ${text}`).join("\n")],
    ...TERM_FIELDS.map((field) => [field.label, describeValue(field, definition[field.name], zone)]),
  ];
}

function describeValue({ control, options }, value, zone) {
  if (value === null || value === false || writeJson(value) === "null") return "";
  switch (control) {
    case json:
      return indent(value.text);
    case delivery:
      return describeDelivery(value);
    case pairs:
      return Object.entries(value)
        .map(([key, text]) => `${key}=${text}`)
        .join("\n");
    case select:
      return options.find(([option]) => option === value)?.[1] ?? value;
    case seconds:
      return duration(value, 4);
    case time:
      return stamp(value, zone);
    case lines:
      return value.join("\n");
    case checkbox:
      return "Yes";
    default:
      return String(value);
  }
}
