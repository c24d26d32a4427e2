// One target: its state, and verifying, holding, rotating and deleting it.

import { unchangedSince } from "../core/api.js";
import { h } from "../core/dom.js";
import { returnTo, withQuery } from "../core/locations.js";
import { duration } from "../core/time.js";
import { capitalised, counted } from "../core/words.js";
import { button, writeButton } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { notice, toast } from "../ui/notices.js";
import { badge, card, chips, facts, pageHeader, time } from "../ui/parts.js";
import { CREDENTIALS, newestCredentials } from "./target-credentials.js";
import { askForTarget, showTargetSecret } from "./target-form.js";

const HOW_TO_VERIFY =
  "Verify posts a signed target.verify event. The endpoint must answer with the hex HMAC-SHA256 of its " +
  "data.challenge, keyed by the secret's text.";
const SLOWDOWN_CAUSES = { retry_after: "It answered with Retry-After.", no_token: "It got no OAuth token." };

export function targetPage(view) {
  const api = view.api.at("targets", view.params.name);
  return view.live(async () => describe(view, api, await api.get()), { essential: true });
}

export function targetBadges(target) {
  return [
    badge(target.verification_state),
    (target.failing_schedules > 0 || target.runs_in_retry > 0) && badge("failing", "bad"),
    target.held && badge("held"),
    target.slowed_until && badge("slowed", "warn"),
    target.pending_endpoint && badge("new URL", "warn"),
  ];
}

function describe(view, api, target) {
  const { name, verification_error: error } = target;
  const related = (label, section) => button(label, withQuery(view.href(section), { target: name }), { look: "small" });
  const unverified = target.kind === "http" && target.verification_state !== "verified";
  const stillWorks = target.verification_state === "verified" && !target.pending_endpoint;
  const losesHeaders = target.pending_endpoint && target.header_names.length > 0 && !target.pending_header_names.length;
  const losesCredentials = target.credentials.length > 0 && !newestCredentials(target).length;
  return [
    pageHeader({
      title: name,
      trail: [["Targets", view.href("targets")]],
      badges: targetBadges(target),
      actions: actions(view, api, target),
    }),
    error && notice("bad", `Verification failed${stillWorks ? ", but it still gets runs" : ""}.`, capitalised(error)),
    failures(view, target),
    unverified && notice("warn", "It gets no runs until it is verified.", HOW_TO_VERIFY),
    target.pending_endpoint && notice("warn", "Runs go to the old URL until the new one is verified.", HOW_TO_VERIFY),
    losesHeaders && notice("warn", "The new URL gets no headers.", "If it needs them, edit the target and add them."),
    losesCredentials && notice("warn", "The new URL gets no credentials.", "If it needs them, give them again."),
    target.slowed_until &&
      notice("warn", SLOWDOWN_CAUSES[target.slowdown_cause], "Its runs wait until ", time(target.slowed_until), "."),
    target.held && notice("warn", "Held.", "Its runs wait until you release it."),
    card(
      "Details",
      details(target),
      h("div.actions", related("Its schedules", "schedules"), related("Its dead letters", "dead-letters")),
    ),
  ];
}

function failures(view, { name, failing_schedules: failing, runs_in_retry: retrying }) {
  if (!failing && !retrying) return null;
  const link = (state, text) => [h("a", { href: withQuery(view.href("runs"), { target: name, state }) }, text), " "];
  return notice(
    "bad",
    "Its runs are failing.",
    failing > 0 && link("failed", `The last run of ${counted(failing, "schedule")} failed.`),
    retrying > 0 && link("pending", `${counted(retrying, "run")} will be tried again.`),
  );
}

function details(target) {
  return facts([
    ["Kind", target.kind],
    ["Endpoint", h("code", target.endpoint)],
    ["New endpoint", target.pending_endpoint && h("code", target.pending_endpoint)],
    ["Sends", sends(target)],
    ["New endpoint gets", target.pending_endpoint && sends(target, "pending_")],
    ["Headers", chips(target.header_names)],
    ["New endpoint's headers", chips(target.pending_header_names)],
    ["Credentials", chips(target.credentials.map((part) => CREDENTIALS[part]))],
    ["New endpoint's credentials", chips(target.pending_credentials.map((part) => CREDENTIALS[part]))],
    ["Most attempts a second", target.rate_per_s],
    ["Most attempts at once", target.max_inflight],
    ["Also retries", chips(target.retry_statuses.map(String))],
    ["Time-out", duration(target.timeout_s)],
    ["Verified", time(target.verified_at)],
    ["Verified by", target.verified_by_grant && "The operator's grant of its host"],
    ...target.previous_secrets_until.map((end) => ["An old secret signs until", time(end)]),
    ["Created", time(target.created_at)],
    ["Changed", time(target.updated_at)],
  ]);
}

function sends(target, prefix = "") {
  const [method, body, type] = ["method", "body", "content_type"].map((name) => target[prefix + name]);
  return [method, method !== "GET" && `the ${body}`, type].filter(Boolean).join(", ");
}

function actions(view, api, target) {
  const http = target.kind === "http";
  const awaitsProof = target.verification_state !== "verified" || target.pending_endpoint;
  const canVerify = http && (awaitsProof || !target.verified_by_grant);

  async function verify() {
    const { verification_error: error } = await api.at("verify").post();
    if (!error) toast("Verified.");
    await view.refresh();
  }

  async function endSlowdown() {
    await api.at("release").post();
    await view.refresh();
  }

  async function switchHold() {
    await api.at(target.held ? "release" : "hold").post();
    await view.refresh();
  }

  return [
    canVerify && writeButton("Verify", verify, { look: awaitsProof ? "primary" : "" }),
    target.slowed_until && !target.held && writeButton("End slowdown", endSlowdown),
    writeButton(target.held ? "Release" : "Hold", switchHold, { icon: target.held ? "play" : "pause" }),
    http && writeButton("Rotate secret", () => askToRotate(view, api, target)),
    writeButton("Edit", () => askForTarget(view, target), { icon: "edit" }),
    writeButton("Delete", () => askToDelete(view, api, target), { look: "danger" }),
  ];
}

function askToRotate(view, api, target) {
  ask({
    title: `Rotate the secret of ${target.name}`,
    text: "Deliveries also carry the old secret's signature for a while, so that you can switch without losing one.",
    fields: [
      {
        name: "overlap_s",
        label: "The old secret also signs for",
        control: controls.seconds,
        required: true,
        wide: true,
        hint: "Earlier secrets keep their own overlaps. After a leak, 0 revokes them all at once.",
      },
    ],
    values: { overlap_s: 86400 },
    confirm: "Rotate",
    async submit(values) {
      showTargetSecret(await api.at("rotate").post(values, { headers: unchangedSince(target) }));
      await view.refresh();
    },
  });
}

function askToDelete(view, api, target) {
  ask({
    title: `Delete ${target.name}?`,
    text: "Its secret, headers and credentials are lost. A target that a schedule uses cannot be deleted.",
    confirm: "Delete target",
    danger: true,
    async submit() {
      await api.delete({ headers: unchangedSince(target) });
      toast(`Deleted ${target.name}.`);
      returnTo(view.href("targets"));
    },
  });
}
