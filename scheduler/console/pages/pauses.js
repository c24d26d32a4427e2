// Pausing and resuming a schedule, and saying which runs that touched.

import { h, show } from "../core/dom.js";
import { counted } from "../core/words.js";
import { button } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { notice, warningNotices } from "../ui/notices.js";
import { askToBackfill } from "./backfills.js";
import { UNTIL } from "./bulk.js";
import { askToRedrive } from "./dead-letters.js";

const CATCHING_UP = {
  latest: "only the latest runs, if it is within the catch-up horizon",
  all: "all within the catch-up horizon run",
  skip: "this schedule skips them",
};

export function askToPause(view, api, { name, zone, pause }, report) {
  ask({
    title: `Pause ${name}`,
    text: "Runs that still wait are cancelled, and no new instant runs. When you resume, you can choose to catch up.",
    fields: [
      { name: "reason", label: "Reason", wide: true, hint: "Optional. It tells others why nothing ran." },
      { ...UNTIL, zone },
    ],
    values: { until: pause?.until },
    confirm: "Pause schedule",
    async submit(values) {
      const { runs_cancelled: cancelled, runs_in_flight: inFlight } = await api.at("pause").post(values);
      const goOn = inFlight > 0 && ` ${counted(inFlight, "run")} in flight will go on, but without retries.`;
      report(notice("info", `The pause cancelled ${counted(cancelled, "waiting run")}.`, goOn));
      await view.refresh();
    },
  });
}

export function askToResume(view, api, { name, pause, missed_policy: policy }, report) {
  async function submit(choice) {
    report(resumeNotices(view, api, await api.at("resume").post(choice)));
    await view.refresh();
  }

  // The system's other pauses always catch up, so there is nothing to choose.
  if (pause.actor === "system" && pause.reason !== "breaker") return submit({});
  const hint = `Cancelled runs are queued again. The pause's instants count as missed: ${CATCHING_UP[policy]}.`;
  return ask({
    title: `Resume ${name}`,
    text: "It continues from now, unless you catch up.",
    fields: [{ name: "catch_up", label: "Catch up", control: controls.checkbox, wide: true, hint }],
    confirm: "Resume schedule",
    submit,
  });
}

function resumeNotices(view, api, resumed) {
  const { instants_missed: missed, runs_requeued: requeued, runs_cancelled: cancelled, catch_up: catchUp } = resumed;
  const instants = `${resumed.truncated ? "at least " : ""}${counted(missed, "instant")}`;
  const pause = { zone: resumed.zone, from: resumed.paused_at, to: resumed.resumed_at };
  const policy = resumed.missed_policy;
  const someDoNotRun = catchUp ? missed > { skip: 0, latest: 1, all: Infinity }[policy] : missed > 0;
  const left = catchUp ? "A backfill runs the rest." : `Passed over ${instants} of the pause.`;
  const passedOver = offer(left, "Backfill the pause…", (replace) =>
    askToBackfill(view, api.at("backfills"), pause, ({ warnings }) =>
      replace(notice("good", "The backfill has started."), warningNotices(warnings)),
    ),
  );
  const leftCancelled = offer(`Left ${counted(cancelled, "run")} cancelled.`, "Redrive cancelled runs…", (replace) =>
    askToRedrive(view, { schedule: resumed.name, include_paused: true }, replace),
  );
  return [
    notice(
      "good",
      catchUp ? "Resumed." : "Resumed from now.",
      missed + requeued + cancelled === 0 && "Nothing was missed or cancelled.",
      catchUp && missed > 0 && `Missed ${instants} in the pause: ${CATCHING_UP[policy]}. `,
      requeued > 0 && `Queued ${counted(requeued, "cancelled run")} again.`,
    ),
    someDoNotRun && passedOver,
    cancelled > 0 && leftCancelled,
  ];
}

/** A notice with a button. `action` gets a function that replaces the notice, for when the offer has been taken. */
function offer(text, label, action) {
  const element = h("div.stack");
  const accept = button(label, () => action((...content) => show(element, content)), { look: "small" });
  show(element, notice("warn", null, h("div.actions", text, accept)));
  return element;
}
