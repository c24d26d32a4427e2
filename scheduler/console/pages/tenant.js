// One tenant, for the operator: its use, quotas, grants, status and entitlement.

import { h } from "../core/dom.js";
import { href } from "../core/locations.js";
import { number, spaced } from "../core/words.js";
import { button } from "../ui/buttons.js";
import { notice } from "../ui/notices.js";
import { badge, card, chips, facts, muted, pageHeader, tile } from "../ui/parts.js";
import { quotaColumns } from "./quota-use.js";
import { askForEntitlement, askForSettings, askForStatus, askToDelete, QUOTA_FIELDS } from "./tenant-forms.js";

export function tenantPage(view) {
  return view.live(async () => describe(view, await view.api.get()), { essential: true, everyMs: 5000 });
}

export function tenantBadge({ status, barred }) {
  return status === "active" && barred ? badge(barred, "bad") : badge(status);
}

function describe(view, tenant) {
  const { barred, status_reason: reason } = tenant;
  const action = (label, question, look) => button(label, () => question(view, tenant), { look });
  return [
    pageHeader({
      title: tenant.id,
      trail: [["Tenants", href("tenants")]],
      badges: tenantBadge(tenant),
      actions: [
        action(tenant.status === "active" ? "Suspend" : "Activate", askForStatus),
        action("Delete", askToDelete, "danger"),
      ],
    }),
    barred &&
      notice(
        "bad",
        tenant.status === "deleted"
          ? "The platform has deleted this tenant: nothing runs, and its keys are refused. Its data stays until you delete it."
          : `Nothing runs: ${spaced(barred)}.`,
        barred === "tenant_suspended" ? reason : tenant.entitlement.reason,
        h("p", "Open runs wait, and schedules catch up when this ends."),
      ),
    h(
      "div.tiles.wordy.even",
      quotaColumns.map(({ title, cell }) => tile(title, cell(tenant))),
    ),
    h(
      "div.columns.even",
      card("Quotas and grants", settings(tenant), action("Edit", askForSettings, "small")),
      card(
        "Entitlement from the platform",
        entitlement(tenant.entitlement),
        action("Repair", askForEntitlement, "small"),
      ),
    ),
  ];
}

function settings(tenant) {
  const own = ({ name, label, placeholder }) => [
    label,
    tenant[name] === null ? muted(placeholder) : number(tenant[name]),
  ];
  return facts([
    ...QUOTA_FIELDS.map(own),
    ["Admin emails", chips(tenant.admin_emails) || muted("None")],
    ["Granted topics", chips(tenant.grants.topics) || muted("None")],
    ["Granted commands", chips(tenant.grants.commands) || muted("None")],
    ["Granted hosts", chips(tenant.grants.hosts) || muted("None")],
  ]);
}

function entitlement({ entitlement_version: version, enabled, limits, verdict, reason }) {
  const limit = ({ name, label }) => [
    label,
    name in limits && (limits[name] === null ? "No limit" : number(limits[name])),
  ];
  return facts([
    ["Enabled", enabled ? "Yes" : "No"],
    ["Version", version ?? muted("None")],
    ["Quota verdict", verdict ?? muted("None")],
    ["Reason", reason],
    ...QUOTA_FIELDS.map(limit),
  ]);
}
