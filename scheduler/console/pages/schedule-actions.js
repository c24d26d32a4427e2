// What a write key can do to a schedule.

import { unchangedSince } from "../core/api.js";
import { go, returnTo, withQuery } from "../core/locations.js";
import { counted } from "../core/words.js";
import { writeButton } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { toast } from "../ui/notices.js";
import { askToPause, askToResume } from "./pauses.js";

/** `report(content)` shows on the page what an action did. */
export function scheduleActions(view, api, schedule, report) {
  const { name } = schedule;
  const resume = () => askToResume(view, api, schedule, report);
  // The system's pause can be replaced by a user's, so that the system does not undo it.
  // Pausing again also moves or removes a pause's end.
  const canPause = schedule.state === "live" || schedule.pause?.reason === "tenant_suspended" || schedule.pause?.until;
  return [
    writeButton("Run now", () => askToRun(view, api, schedule), { look: "starts-work", icon: "play" }),
    canPause && writeButton("Pause", () => askToPause(view, api, schedule, report), { icon: "pause" }),
    schedule.state === "paused" && writeButton("Resume", resume, { look: "primary starts-work" }),
    writeButton("Edit", view.href("schedules", name, "edit"), { icon: "edit" }),
    writeButton("Duplicate", withQuery(view.href("new-schedule"), { copy: name }), { look: "starts-work" }),
    writeButton("Delete", () => askToDelete(view, api, schedule), { look: "danger" }),
  ];
}

function askToRun(view, api, { name, zone }) {
  ask({
    title: `Run ${name} now`,
    text: "This starts one extra run. The schedule's own instants stay as they are.",
    fields: [
      {
        name: "scheduled_at",
        label: "For a past instant",
        control: controls.time,
        zone,
        wide: true,
        hint: "Leave empty for the current second.",
      },
    ],
    confirm: "Start run",
    async submit(values) {
      const run = await api.at("run").post(values);
      go(view.href("runs", run.id));
    },
  });
}

/** A sentence about the dead letters that deleting the schedule puts beyond a redrive, or "" if there are none. */
async function deadLetterWarning(view, schedule) {
  if (schedule.delete_when_done) return "";
  const { items, next } = await view.api.at("dead-letters").get({ schedule: schedule.name, limit: 100 });
  const count = items.filter((run) => run.schedule_id === schedule.id).length;
  return count ? ` ${next ? "At least " : ""}${counted(count, "dead letter")} can then no longer be redriven.` : "";
}

async function askToDelete(view, api, schedule) {
  const warning = await deadLetterWarning(view, schedule);
  ask({
    title: `Delete ${schedule.name}?`,
    text: `It stops for good, and runs that still wait are cancelled. Its history stays.${warning}`,
    confirm: "Delete schedule",
    danger: true,
    async submit() {
      await api.delete({ headers: unchangedSince(schedule) });
      toast(`Deleted ${schedule.name}.`);
      returnTo(view.href("schedules"));
    },
  });
}
