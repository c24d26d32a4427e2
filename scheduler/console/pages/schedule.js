// One schedule: its state, what can be done to it, and a tab for each part of its story.

import { Problem } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { go } from "../core/locations.js";
import { displayZone, relative, stamp } from "../core/time.js";
import { pauseSentence, ruleInWords, ruleText, scheduleState } from "../core/words.js";
import { notice, warningNotices } from "../ui/notices.js";
import { badge, card, codeBlock, facts, labelChips, pageHeader, tile } from "../ui/parts.js";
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
  const { name, tab = "runs" } = view.params;
  if (!Object.hasOwn(TABS, tab)) throw new Problem(404, "A schedule has no such tab.");
  const api = view.api.at("schedules", name);
  const news = h("div.stack", { role: "status" });
  const report = (content) => show(news, content);
  const saved = justSaved?.name === name ? justSaved : null;
  justSaved = null;
  const [head, content] = await Promise.all([
    view.live(() => heading(view, api, report), { essential: true, everyMs: 2000 }),
    TABS[tab][1](view, api),
    saved && editWarnings(api, saved).then(report),
  ]);
  const links = Object.entries(TABS).map(([key, [label]]) =>
    h("a", { href: view.href("schedules", name, key), "aria-current": key === tab && "page" }, label),
  );
  return [head, news, h("nav.tabs", { "aria-label": "Schedule" }, links), content];
}

/** Leaves out the lasting warnings, which the heading shows. A schedule that deleted itself has none. */
async function editWarnings(api, saved) {
  const { warnings: lasting } = await api.get().catch(() => ({ warnings: [] }));
  return warningNotices(saved.warnings.filter((warning) => !lasting.includes(warning)));
}

/** A deleted schedule keeps its runs, versions and audit trail until its name is used again. */
async function heading(view, api, report) {
  try {
    return summary(view, api, await api.get(), report);
  } catch (problem) {
    if (problem.status !== 404) throw problem;
    const [last] = (await api.at("versions").get({ limit: 1 })).items;
    const trail = [["Schedules", view.href("schedules")]];
    return [
      pageHeader({ title: view.params.name, trail, badges: badge("deleted"), lead: last?.description }),
      notice("info", "This schedule was deleted.", "Its runs, versions and audit trail remain."),
    ];
  }
}

function summary(view, api, schedule, report) {
  const { next_run_at: next, target, pause } = schedule;
  const destination = target ? h("a", { href: view.href("targets", target) }, target) : "Event on Kafka";
  return [
    pageHeader({
      title: schedule.name,
      trail: [["Schedules", view.href("schedules")]],
      badges: [badge(scheduleState(schedule)), labelChips(schedule.labels)],
      lead: schedule.description,
      actions: scheduleActions(view, api, schedule, report),
    }),
    pause && notice(pause.actor === "system" ? "bad" : "warn", null, pauseSentence(pause)),
    warningNotices(schedule.warnings),
    h(
      "div.tiles.wordy",
      tile("Rule", ruleInWords(schedule), [h("code", ruleText(schedule.recurrence)), " · ", schedule.zone]),
      tile("Next run", next ? relative(next) : "None", next && nextRun(next, schedule.zone)),
      tile("Delivers to", destination, target ? `${schedule.action} target` : "schedule.triggered"),
      tile("Version", schedule.version, `changed ${relative(schedule.updated_at)}`),
    ),
  ];
}

/** In the zone of the rule beside it, and then in the reader's. */
function nextRun(instant, zone) {
  return [...new Set([zone, displayZone()])].map((each) => h("div", stamp(instant, each)));
}

async function runsTab(view, api) {
  return [explainBox(view, api), await runList(view, api.at("runs"), { ofOneSchedule: true })];
}

function definitionTab(view, api) {
  return view.live(async () => {
    const schedule = await api.get();
    const { Payload: payload, ...terms } = Object.fromEntries(describeDefinition(schedule));
    const shown = Object.entries(terms).map(([label, text]) => [label, text || "None"]);
    return h(
      "div.columns",
      card("Definition", facts([...shown, ["Id", h("code", schedule.id)], ["Created", stamp(schedule.created_at)]])),
      card("Payload", payload ? codeBlock(payload) : h("p.muted", "Its runs carry no payload.")),
    );
  });
}
