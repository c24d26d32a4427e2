// Every page, by its address.

import { applyPage } from "./pages/apply.js";
import { auditPage } from "./pages/audit.js";
import { bulkJobsPage } from "./pages/bulk.js";
import { calendarsPage } from "./pages/calendars.js";
import { deadLettersPage } from "./pages/dead-letters.js";
import { editorPage } from "./pages/editor.js";
import { keysPage } from "./pages/keys.js";
import { overviewPage } from "./pages/overview.js";
import { ownTenantsPage } from "./pages/own-tenants.js";
import { allRejectedCommandsPage, rejectedCommandsPage } from "./pages/rejected-commands.js";
import { rejectedEventsPage } from "./pages/rejected-events.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { schedulePage } from "./pages/schedule.js";
import { schedulesPage } from "./pages/schedules.js";
import { targetPage } from "./pages/target.js";
import { targetsPage } from "./pages/targets.js";
import { tenantPage } from "./pages/tenant.js";
import { tenantsPage } from "./pages/tenants.js";
import { allUsagePage, usagePage } from "./pages/usage.js";

// `section` is the entry of the navigation that a page belongs to.
const ROUTES = [
  { path: "overview", page: overviewPage, section: "overview", operator: true },
  { path: "tenants", page: tenantsPage, section: "tenants", operator: true },
  { path: "all-usage", page: allUsagePage, section: "all-usage", operator: true },
  { path: "your-tenants", page: ownTenantsPage },
  { path: "rejected-events", page: rejectedEventsPage, section: "rejected-events", operator: true },
  { path: "all-rejected-commands", page: allRejectedCommandsPage, section: "overview", operator: true },
  { path: "t/:tenant/settings", page: tenantPage, section: "settings", operator: true },
  { path: "t/:tenant/schedules", page: schedulesPage, section: "schedules" },
  { path: "t/:tenant/new-schedule", page: editorPage, section: "schedules", writes: true },
  { path: "t/:tenant/bulk", page: bulkJobsPage, section: "schedules" },
  { path: "t/:tenant/apply", page: applyPage, section: "schedules", writes: true },
  { path: "t/:tenant/schedules/:name", page: schedulePage, section: "schedules" },
  { path: "t/:tenant/schedules/:name/edit", page: editorPage, section: "schedules", writes: true },
  { path: "t/:tenant/schedules/:name/:tab", page: schedulePage, section: "schedules" },
  { path: "t/:tenant/runs", page: runsPage, section: "runs" },
  { path: "t/:tenant/runs/:id", page: runPage, section: "runs" },
  { path: "t/:tenant/dead-letters", page: deadLettersPage, section: "dead-letters" },
  { path: "t/:tenant/targets", page: targetsPage, section: "targets" },
  { path: "t/:tenant/targets/:name", page: targetPage, section: "targets" },
  { path: "t/:tenant/calendars", page: calendarsPage, section: "calendars" },
  { path: "t/:tenant/keys", page: keysPage, section: "keys" },
  { path: "t/:tenant/rejected-commands", page: rejectedCommandsPage, section: "rejected-commands" },
  { path: "t/:tenant/usage", page: usagePage, section: "usage" },
  { path: "t/:tenant/audit", page: auditPage, section: "audit" },
];

export function findRoute(segments) {
  for (const route of ROUTES) {
    const pattern = route.path.split("/");
    if (pattern.length !== segments.length) continue;
    const pairs = pattern.map((part, index) => [part, segments[index]]);
    if (pairs.every(([part, segment]) => part.startsWith(":") || part === segment)) {
      const named = pairs.filter(([part]) => part.startsWith(":"));
      return { ...route, params: Object.fromEntries(named.map(([part, segment]) => [part.slice(1), segment])) };
    }
  }
  return null;
}
