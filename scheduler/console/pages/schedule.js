// One schedule: its state, what can be done to it, and a tab for each part of its story.

import { Problem } from "../core/api.js";
import { h } from "../core/dom.js";
import { relative, stamp } from "../core/time.js";
import { capitalised, pauseSentence, ruleInWords, ruleText, scheduleState } from "../core/words.js";
import { notice } from "../ui/notices.js";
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

export async function schedulePage(view) {
  const { name, tab = "runs" } = view.params;
  if (!Object.hasOwn(TABS, tab)) throw new Problem(404, "A schedule has no such tab.");
  const api = view.api.at("schedules", name);
  const [head, content] = await Promise.all([
    view.live(() => heading(view, api), { essential: true, everyMs: 2000 }),
    TABS[tab][1](view, api),
  ]);
  const links = Object.entries(TABS).map(([key, [label]]) =>
    h("a", { href: view.href("schedules", name, key), "aria-current": key === tab && "page" }, label),
  );
  return [head, h("nav.tabs", { "aria-label": "Schedule" }, links), content];
}

/** A deleted schedule keeps its runs, versions and audit trail until its name is used again. */
async function heading(view, api) {
  try {
    return summary(view, api, await api.get());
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

function summary(view, api, schedule) {
  const { next_run_at: next, target, pause } = schedule;
  const destination = target ? h("a", { href: view.href("targets", target) }, target) : "Event on Kafka";
  return [
    pageHeader({
      title: schedule.name,
      trail: [["Schedules", view.href("schedules")]],
      badges: [badge(scheduleState(schedule)), labelChips(schedule.labels)],
      lead: schedule.description,
      actions: scheduleActions(view, api, schedule),
    }),
    pause && notice(pause.actor === "system" ? "bad" : "warn", null, pauseSentence(pause)),
    schedule.warnings.map((warning) => notice("warn", null, capitalised(warning))),
    h(
      "div.tiles.wordy",
      tile("Rule", ruleInWords(schedule), [h("code", ruleText(schedule.recurrence)), " · ", schedule.zone]),
      tile("Next run", next ? relative(next) : "None", next && stamp(next)),
      tile("Delivers to", destination, target ? `${schedule.action} target` : "schedule.triggered"),
      tile("Version", schedule.version, `changed ${relative(schedule.updated_at)}`),
    ),
  ];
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
