// What the operator can change about a tenant.

import { Problem, resource, unchangedSince } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, href, returnTo } from "../core/locations.js";
import { session } from "../core/session.js";
import { controls } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";

const { checkbox, lines, number, select } = controls;

export const QUOTA_FIELDS = [
  { name: "quota_triggers", label: "Most schedules", control: number, placeholder: "No limit" },
  { name: "quota_inflight", label: "Most runs in flight", control: number, placeholder: "No limit" },
  { name: "quota_dispatch_per_s", label: "Most runs a second", control: number, placeholder: "No limit" },
  { name: "catchup_rate_pct", label: "Catch-up share, in %", control: number, placeholder: "25" },
];
const SETTINGS_FIELDS = [
  ...QUOTA_FIELDS,
  {
    name: "admin_emails",
    label: "Admin emails",
    control: lines,
    wide: true,
    hint: "One a line. If there are any, they win over the platform's.",
  },
  { name: "grants.topics", label: "Granted topics", control: lines, code: true, hint: "For queue targets." },
  { name: "grants.commands", label: "Granted commands", control: lines, code: true, hint: "For exec targets." },
  {
    name: "grants.hosts",
    label: "Granted hosts",
    control: lines,
    code: true,
    wide: true,
    hint: "HTTP targets there need no challenge. One a line: api.example.com, api.example.com:8443 or *.example.com.",
  },
];
const ENTITLEMENT_FIELDS = [
  { name: "enabled", label: "Enabled", control: checkbox, wide: true },
  { name: "entitlement_version", label: "Version", control: number, hint: "Only a higher one replaces this." },
  {
    name: "verdict",
    label: "Quota verdict",
    control: select,
    options: [
      ["", "None"],
      ["ok", "OK"],
      ["exceeded", "Exceeded"],
    ],
  },
  { name: "reason", label: "Reason for the verdict", wide: true },
  ...QUOTA_FIELDS.map((field) => ({ ...field, control: limit, placeholder: "The tenant's own" })),
];

/** A number, null for no limit, or undefined to leave it to the tenant's own. */
function limit(spec, initial) {
  const amount = number(spec, initial);
  const { input } = amount;
  const lifted = checkbox(spec, initial === null).input;
  const showChoice = () => (input.placeholder = lifted.checked ? "No limit" : spec.placeholder);
  input.oninput = () => {
    lifted.checked = false;
    showChoice();
  };
  lifted.oninput = () => {
    input.value = "";
    showChoice();
  };
  showChoice();
  return {
    element: [input, h("label.beside", lifted, "No limit")],
    input,
    state: () => `${lifted.checked} ${input.value}`,
    value: () => (lifted.checked ? null : (amount.value() ?? undefined)),
  };
}

/** `tenant` is null for a new one. */
export function askForSettings(view, tenant) {
  const { topics, commands, hosts } = tenant?.grants ?? {};
  ask({
    title: tenant ? `Edit ${tenant.id}` : "New tenant",
    fields: tenant
      ? SETTINGS_FIELDS
      : [{ name: "tenant", label: "Tenant id", required: true, wide: true }, ...SETTINGS_FIELDS],
    values: {
      ...tenant,
      admin_emails: tenant?.operator_admin_emails,
      "grants.topics": topics,
      "grants.commands": commands,
      "grants.hosts": hosts,
    },
    confirm: tenant ? "Save" : "Create tenant",
    async submit({ tenant: id = tenant.id, ...entered }) {
      const { "grants.topics": topics, "grants.commands": commands, "grants.hosts": hosts, ...settings } = entered;
      await resource("tenants", id).put(
        { ...settings, grants: { topics, commands, hosts } },
        { headers: unchangedSince(tenant) },
      );
      if (tenant) await view.refresh();
      else go(href("t", id, "schedules"));
    },
  });
}

export function askForStatus(view, tenant) {
  const suspend = tenant.status === "active";
  const effect = suspend
    ? "Its schedules are paused and its open runs wait. Nothing is cancelled."
    : "Its open runs go on. The schedules that the suspension paused resume, and catch up as after an outage.";
  const keys = tenant.status === "deleted" ? " Its keys work again." : "";
  ask({
    title: `${suspend ? "Suspend" : "Activate"} ${tenant.id}?`,
    text: `${effect}${keys} The platform's next status event replaces this.`,
    fields: [{ name: "reason", label: "Reason", wide: true }],
    confirm: suspend ? "Suspend tenant" : "Activate tenant",
    danger: suspend,
    async submit({ reason }) {
      await view.api
        .at("status")
        .put({ status: suspend ? "suspended" : "active", reason }, { headers: unchangedSince(tenant) });
      await view.refresh();
    },
  });
}

export function askForEntitlement(view, tenant) {
  ask({
    title: `Repair the entitlement of ${tenant.id}`,
    text: "Use this when a platform event was lost or wrong. Its limits win over the tenant's own.",
    fields: ENTITLEMENT_FIELDS,
    values: { ...tenant.entitlement, ...tenant.entitlement.limits },
    confirm: "Save",
    async submit({ enabled, entitlement_version, verdict, reason, ...limits }) {
      const body = { enabled, entitlement_version, verdict, reason, limits };
      await view.api.at("entitlement").put(body, { headers: unchangedSince(tenant) });
      await view.refresh();
    },
  });
}

export function askToDelete(view, tenant) {
  ask({
    title: `Delete ${tenant.id} for good?`,
    text: "Its schedules, history, targets and keys are purged, and its id can never be used again.",
    fields: [{ name: "id", label: "Type its id to confirm", required: true, wide: true }],
    confirm: "Delete tenant",
    danger: true,
    async submit({ id }) {
      if (id !== tenant.id) throw new Problem(422, `That is not its id, which is ${tenant.id}.`);
      await view.api.delete({ headers: unchangedSince(tenant) });
      session.pickTenant(null);
      returnTo(href("tenants"));
    },
  });
}
