// The banner on every page of a tenant whose work may not run. While it shows, buttons with the look "starts-work"
// are hidden, as the server would refuse them.

import { h } from "../core/dom.js";
import { session } from "../core/session.js";
import { tenantStatus } from "../core/tenant-status.js";
import { notice } from "./notices.js";

const REFRESH_MS = 5000;
const CAUSES = {
  tenant_suspended: "this tenant is suspended",
  not_entitled: "this tenant is not entitled to the scheduler",
  quota_exceeded: "this tenant has exceeded its platform quota",
};
const EFFECT =
  "Runs wait, and schedules catch up when this ends. Until then, nothing can be started, resumed or redriven, " +
  "and no schedule can be created.";
const OFFBOARDED = [
  "the platform has deleted this tenant",
  "Its keys are refused. Its data stays until you delete the tenant under Quotas and status.",
];

/** Throws if the tenant does not exist, which then does not stay the chosen one. */
export async function tenantBanner(view, { saidByPage }) {
  tenantStatus.barred = null;
  const { tenant } = view.params;
  if (!tenant) return null;

  async function render() {
    const { offboarded, barred } = await view.api.at("status").get();
    if (view.closed) return null;
    tenantStatus.barred = barred;
    const [cause, effect] = offboarded ? OFFBOARDED : [CAUSES[barred] ?? barred, EFFECT];
    return barred && !saidByPage && h("div.barred", notice("bad", `Nothing runs: ${cause}.`, effect));
  }

  try {
    return h("div.tenant-banner", await view.live(render, { everyMs: REFRESH_MS, essential: true }));
  } catch (problem) {
    if (problem.status === 404 && session.tenant === tenant) session.pickTenant(null);
    throw problem;
  }
}
