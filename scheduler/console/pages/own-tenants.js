// The tenants among which a person can choose.

import { h } from "../core/dom.js";
import { href } from "../core/locations.js";
import { session } from "../core/session.js";
import { pageHeader } from "../ui/parts.js";
import { table } from "../ui/table.js";

export function ownTenantsPage() {
  const columns = [
    { title: "Tenant", look: "lead", cell: ({ id }) => h("a", { href: href("t", id, "schedules") }, id) },
    { title: "You may", cell: ({ scope }) => (scope === "write" ? "Read and write" : "Only read") },
  ];
  const tenants = Object.entries(session.identity.tenants).map(([id, scope]) => ({ id, scope }));
  return [pageHeader({ title: "Your tenants", lead: "Choose one to work in." }), table(columns, tenants)];
}
