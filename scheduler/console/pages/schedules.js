// A tenant's schedules.

import { h, show } from "../core/dom.js";
import { labelFilters, LABELS_FILTER } from "../core/labels.js";
import { tenantStatus } from "../core/tenant-status.js";
import { relative } from "../core/time.js";
import { ruleInWords, ruleText, scheduleState } from "../core/words.js";
import { button, writeButton } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { listing } from "../ui/listing.js";
import { emptyState } from "../ui/notices.js";
import { badge, labelChips, muted, pageHeader, time, twoLines } from "../ui/parts.js";
import { strip, STRIP_LENGTH } from "../ui/plots.js";
import { ScheduleSelection } from "./schedule-selection.js";
import { exportButton } from "./export.js";

const EMPTY_TEXT = "A schedule says when to run and where to deliver. To bring a crontab, use duecourse import.";
const STATES = [
  ["", "Live and paused"],
  ["live", "Live"],
  ["paused", "Paused"],
  ["deleted", "Deleted"],
];
const FILTERS = [
  { name: "q", label: "Search", type: "search", placeholder: "Name or description", wide: true },
  { name: "state", label: "State", control: controls.select, options: STATES },
  { name: "target", label: "Target", placeholder: "Any" },
  LABELS_FILTER,
];

export async function schedulesPage(view) {
  const create = () => writeButton("New schedule", view.href("new-schedule"), { look: "primary starts-work", icon: "plus" });
  const outcome = h("div.stack", { role: "status" });
  const selection = new ScheduleSelection(view, columns(view), (...notices) => show(outcome, notices));
  const queries = new WeakMap(); // the one that gave each page of schedules

  async function load(filters) {
    const query = { ...filters, label: labelFilters(filters.label), recent: STRIP_LENGTH };
    const page = await view.api.at("schedules").get(query);
    queries.set(page.items, query);
    return page;
  }

  const list = await listing(view, {
    filters: FILTERS,
    load,
    render: (schedules) => selection.render(schedules, queries.get(schedules)),
    empty: () => emptyState("schedules", "No schedules yet", EMPTY_TEXT, create()),
  });
  const actions = [
    button("Bulk jobs", view.href("bulk")),
    exportButton(view),
    writeButton("Apply JSON", view.href("apply")),
    create(),
  ];
  return [pageHeader({ title: "Schedules", actions }), outcome, list.element];
}

function columns(view) {
  return [
    { title: "Name", look: "lead", cell: (schedule) => nameCell(view, schedule) },
    { title: "Rule", look: "roomy", cell: ruleCell },
    { title: "Next run", look: "tight", cell: nextCell },
    { title: "Recent runs", look: "tight", cell: (schedule) => strip(view, schedule.recent ?? []) },
    { title: "State", look: "tight", cell: stateCell },
  ];
}

function nameCell(view, { id, name, state, description, labels }) {
  const link = h("a", { href: state === "deleted" ? view.scheduleHref(name, id) : view.href("schedules", name) }, name);
  return [twoLines(link, description), labelChips(labels)];
}

function ruleCell(schedule) {
  const { recurrence, zone } = schedule;
  return twoLines(h("span.clamped", ruleInWords(schedule)), [h("code", ruleText(recurrence)), " · ", zone]);
}

function nextCell({ next_run_at: next, zone }) {
  return next && !tenantStatus.barred ? twoLines(relative(next), time(next, zone)) : muted("None");
}

function stateCell(schedule) {
  const tripped = schedule.pause?.actor === "system" && schedule.pause.reason === "breaker";
  return tripped ? twoLines(badge("paused", "bad"), "kept failing") : badge(scheduleState(schedule));
}
