// One schedule: its state, what can be done to it, and a tab for each part of its story.

import { Problem, unlessNotFound } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { go } from "../core/locations.js";
import { tenantStatus } from "../core/tenant-status.js";
import { relative, stamp } from "../core/time.js";
import { causeSentence, pauseSentence, ruleInWords, ruleText, scheduleState, unrunOneOff } from "../core/words.js";
import { notice, warningNotices } from "../ui/notices.js";
import { badge, card, codeBlock, facts, labelChips, pageHeader, tile, time } from "../ui/parts.js";
import { auditList } from "./audit.js";
import { backfillsTab } from "./backfills.js";
import { describeDefinition } from "./definition-fields.js";
import { explainBox } from "./explain.js";
import { runList } from "./runs.js";
import { scheduleActions } from "./schedule-actions.js";
import { versionsTab } from "./versions.js";

const TABS = {
  runs: ["Runs", runsTab],
  definition: ["Definition", definitionTab],
  versions: ["Versions", versionsTab],
  backfills: ["Backfills", backfillsTab],
  audit: ["Audit trail", (view, api) => auditList(view, api.at("audit"))],
};

let justSaved = null;

/** Goes to a schedule's page with the answer to its save, whose warnings about that edit no later answer repeats. */
export function openSaved(view, saved) {
  justSaved = saved;
  go(view.href("schedules", saved.name));
}

export async function schedulePage(view) {
  const { tab = "runs" } = view.params;
  if (!Object.hasOwn(TABS, tab)) throw new Problem(404, "A schedule has no such tab.");
  const { name, api, segment } = await identify(view);
  const news = h("div.stack", { role: "status" });
  const report = (content) => show(news, content);
  const saved = justSaved?.name === name ? justSaved : null;
  justSaved = null;
  const [head, content] = await Promise.all([
    view.live(() => heading(view, name, api, report), { essential: true, everyMs: 2000 }),
    TABS[tab][1](view, api, name),
    saved && editWarnings(api, saved).then(report),
  ]);
  const links = Object.entries(TABS).map(([key, [label]]) =>
    h("a", { href: view.href("schedules", segment, key), "aria-current": key === tab && "page" }, label),
  );
  return [head, news, h("nav.tabs", { "aria-label": "Schedule" }, links), content];
}

/** An address may have `NAME@ID`. If that schedule is deleted, the API finds its history by the id. */
async function identify(view) {
  const [name, id] = view.params.name.split("@");
  const api = view.api.at("schedules", name);
  const current = id && (await api.get().catch(unlessNotFound));
  if (id && current?.id !== id) return { name, api: view.api.at("schedules", id), segment: view.params.name };
  if (id) history.replaceState(history.state, "", location.hash.replace(`%40${id}`, ""));
  return { name, api, segment: name };
}

/** Leaves out the lasting warnings, which the heading shows. A schedule that deleted itself has none. */
async function editWarnings(api, saved) {
  const { warnings: lasting } = await api.get().catch(() => ({ warnings: [] }));
  return warningNotices(saved.warnings.filter((warning) => !lasting.includes(warning)));
}

/** A deleted schedule keeps its runs, versions and audit trail. */
async function heading(view, name, api, report) {
  try {
    const schedule = await api.get();
    if (schedule.finished) schedule.recent = (await api.at("runs").get({ limit: 1 })).items;
    return summary(view, api, schedule, report);
  } catch (problem) {
    if (problem.status !== 404) throw problem;
    const [last] = (await api.at("versions").get({ limit: 1 })).items;
    const trail = [["Schedules", view.href("schedules")]];
    return [
      pageHeader({ title: name, trail, badges: badge("deleted"), lead: last?.description }),
      notice("info", "This schedule was deleted.", "Its runs, versions and audit trail remain."),
    ];
  }
}

function summary(view, api, schedule, report) {
  const { next_run_at: next, target, pause } = schedule;
  const pauseEnd = pause?.until && ` (until ${stamp(pause.until, schedule.zone)})`;
  const destination = target ? h("a", { href: view.href("targets", target) }, target) : "Event on Kafka";
  return [
    pageHeader({
      title: schedule.name,
      trail: [["Schedules", view.href("schedules")]],
      badges: [badge(scheduleState(schedule)), labelChips(schedule.labels)],
      lead: schedule.description,
      actions: scheduleActions(view, api, schedule, report),
    }),
    pause && notice(pause.actor === "system" ? "bad" : "warn", null, pauseSentence(pause), pauseEnd),
    didNotRun(view, schedule),
    warningNotices(schedule.warnings),
    h(
      "div.tiles.wordy",
      tile("Rule", ruleInWords(schedule), [h("code", ruleText(schedule.recurrence)), " · ", schedule.zone]),
      next && tenantStatus.barred
        ? tile("Next run", "None", "while the tenant is blocked")
        : tile("Next run", next ? relative(next) : "None", time(next, schedule.zone)),
      tile("Delivers to", destination, target ? `${schedule.action} target` : "schedule.triggered"),
      tile("Version", schedule.version, `changed ${relative(schedule.updated_at)}`),
    ),
  ];
}

function didNotRun(view, schedule) {
  const run = unrunOneOff(schedule);
  if (!run) return null;
  const link = h("a", { href: view.href("runs", run.id) }, "Open its run");
  const title = `It did not run at ${stamp(run.scheduled_at, schedule.zone)}.`;
  return notice("warn", title, causeSentence(run), " ", link, ", or press Run now for a new one.");
}

async function runsTab(view, api, name) {
  // The API explains a time by whichever schedule had the name then.
  return [explainBox(view, view.api.at("schedules", name)), await runList(view, api.at("runs"), { ofOneSchedule: true })];
}

function definitionTab(view, api) {
  return view.live(async () => {
    const schedule = (await api.get().catch(unlessNotFound)) ?? (await api.at("versions").get({ limit: 1 })).items[0];
    const created = schedule.id && [["Id", h("code", schedule.id)], ["Created", stamp(schedule.created_at)]];
    const { Payload: payload, ...terms } = Object.fromEntries(describeDefinition(schedule));
    const shown = Object.entries(terms).map(([label, text]) => [label, text || "None"]);
    return h(
      "div.columns",
      card("Definition", facts([...shown, ...(created || [])])),
      card("Payload", payload ? codeBlock(payload) : h("p.muted", "Its runs carry no payload.")),
    );
  });
}
