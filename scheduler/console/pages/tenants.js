// The tenants, from which an operator picks one.

import { resource } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, href } from "../core/locations.js";
import { button } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { listing } from "../ui/listing.js";
import { emptyState } from "../ui/notices.js";
import { pageHeader, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { findRunButton } from "./find-run.js";
import { quotaColumns, withUse } from "./quota-use.js";
import { tenantBadge } from "./tenant.js";
import { askForSettings } from "./tenant-forms.js";

const EMPTY_TEXT = "A tenant appears when the platform provisions it, or when you create it here.";
const STATUSES = [
  ["", "Any"],
  ["active", "Active"],
  ["suspended", "Suspended"],
  ["deleted", "Deleted by the platform"],
];
const FILTERS = [
  { name: "q", label: "Search", type: "search", placeholder: "Part of an id", wide: true },
  { name: "status", label: "Status", control: controls.select, options: STATUSES },
];

export async function tenantsPage(view) {
  const create = () => button("New tenant", () => askForSettings(view, null), { look: "primary", icon: "plus" });
  const name = ({ id, admin_emails: emails }) =>
    twoLines(h("a", { href: href("t", id, "schedules") }, id), emails.join(", "));
  const manage = ({ id }) => button("Manage", href("t", id, "settings"), { look: "small", describe: `Manage ${id}` });
  const columns = [
    { title: "Tenant", look: "lead", cell: name },
    { title: "Status", look: "tight", cell: tenantBadge },
    ...quotaColumns,
    { title: "Actions", look: "buttons", cell: manage },
  ];
  const list = await listing(view, {
    filters: FILTERS,
    load: async (query) => withUse(await resource("tenants").get(query)),
    render: (tenants) => table(columns, tenants),
    empty: () => emptyState("tenants", "No tenants yet", EMPTY_TEXT, create()),
    limit: 20,
    everyMs: 15_000,
  });
  const actions = [findRunButton(), button("Open by id", askForId, { icon: "search" }), create()];
  return [pageHeader({ title: "Tenants", lead: "Pick one to see its schedules.", actions }), list.element];
}

function askForId() {
  ask({
    title: "Open a tenant",
    fields: [{ name: "tenant", label: "Tenant id", required: true, wide: true }],
    confirm: "Open",
    async submit({ tenant }) {
      await resource("tenants", tenant).get();
      go(href("t", tenant, "schedules"));
    },
  });
}
