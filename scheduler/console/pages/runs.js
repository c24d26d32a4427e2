// Lists of runs: a tenant's, and one schedule's under its timeline.

import { h } from "../core/dom.js";
import { labelFilters, LABELS_FILTER } from "../core/labels.js";
import { between, relative } from "../core/time.js";
import { capitalised, CAUSES, ORIGINS, RUN_STATES, spaced } from "../core/words.js";
import { controls } from "../ui/controls.js";
import { listing } from "../ui/listing.js";
import { emptyState } from "../ui/notices.js";
import { badge, card, muted, pageHeader, time, toneOf } from "../ui/parts.js";
import { legend, timeline } from "../ui/plots.js";
import { table } from "../ui/table.js";
import { findRunButton } from "./find-run.js";

const named = (codes) => codes.map((code) => [code, capitalised(spaced(code))]);
const choice = (name, label, options) => ({
  name,
  label,
  control: controls.select,
  options: [["", "Any"], ...options],
});

export const PERIOD_FIELDS = [
  { name: "since", label: "Since", control: controls.time },
  { name: "until", label: "Until", control: controls.time, through: true },
];
const FILTERS = [
  choice("state", "State", named(RUN_STATES)),
  choice("cause", "Cause", named(Object.keys(CAUSES))),
  choice("origin", "Origin", Object.entries(ORIGINS)),
  ...PERIOD_FIELDS,
];
const TENANT_FILTERS = [
  { name: "schedule", label: "Schedule", placeholder: "Any" },
  { name: "target", label: "Target", placeholder: "Any" },
  LABELS_FILTER,
  ...FILTERS,
];
const SHORT_PAGES_FOLLOWED = 10;
const NONE_SO_FAR = "Press Next to search older runs, or narrow the period.";

export async function runsPage(view) {
  return [pageHeader({ title: "Runs", actions: [findRunButton()] }), await runList(view, view.api.at("runs"))];
}

export async function runList(view, runs, { ofOneSchedule = false } = {}) {
  const columns = [
    scheduledColumn(view),
    !ofOneSchedule && scheduleColumn(view),
    { title: "State", cell: (run) => [badge(run.state), run.cause && muted(" ", spaced(run.cause))] },
    { title: "Origin", look: "tight", cell: (run) => ORIGINS[run.origin] },
    { title: "Attempts", look: "tight", cell: attemptsCell },
    { title: "Delay", look: "tight", cell: (run) => run.started_at && between(run.due_at, run.started_at) },
    { title: "Took", look: "tight", cell: timeTaken },
  ];
  const list = await listing(view, {
    filters: ofOneSchedule ? FILTERS : TENANT_FILTERS,
    load: (query) => firstMatches(runs, { ...query, label: labelFilters(query.label) }),
    render: (items) => [
      ofOneSchedule && items.length > 0 && timelineCard(view, items),
      items.length ? table(columns.filter(Boolean), items) : emptyState("search", "No match so far", NONE_SO_FAR),
    ],
    empty: () =>
      emptyState("runs", "No runs yet", "Each instant appears here as it is decided, whether it ran or not."),
    everyMs: 2000,
  });
  return list.element;
}

/** The server examines only so many runs for a page, so a rare match may be some empty pages away. */
async function firstMatches(runs, query) {
  let page = await runs.get(query);
  for (let left = SHORT_PAGES_FOLLOWED; left && page.next && !page.items.length; left--)
    page = await runs.get({ ...query, cursor: page.next });
  return page;
}

export function scheduledColumn(view) {
  const cell = ({ id, scheduled_at: at }) => [
    h("a", { href: view.href("runs", id) }, time(at)),
    h("small.age", relative(at)),
  ];
  return { title: "Scheduled for", look: "lead tight", cell };
}

export function scheduleColumn(view) {
  return {
    title: "Schedule",
    look: "name",
    cell: ({ schedule_name: name, schedule_id: id }) => h("a.plain", { href: view.scheduleHref(name, id) }, name),
  };
}

export function timeTaken({ started_at: started, finished_at: finished }) {
  return started && finished && between(started, finished);
}

export function attemptResult({ http_status: status, transport_result: result }) {
  return status ? `HTTP ${status}` : spaced(result ?? "under way");
}

function attemptsCell({ attempts }) {
  return attempts.length > 0 && [attempts.at(-1).n, muted(" · ", attemptResult(attempts.at(-1)))];
}

function timelineCard(view, runs) {
  const states = RUN_STATES.filter((state) => runs.some((run) => run.state === state));
  return card("Timeline", timeline(view, runs), legend(states.map((state) => [capitalised(state), toneOf(state)])));
}
