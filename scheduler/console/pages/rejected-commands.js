// Commands from Kafka that were refused or could not be read: one tenant's, or all.

import { resource } from "../core/api.js";
import { h } from "../core/dom.js";
import { listing } from "../ui/listing.js";
import { emptyState } from "../ui/notices.js";
import { muted, pageHeader, timeAndAge, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";

const WHEN = { title: "When", look: "tight", cell: (command) => timeAndAge(command.rejected_at) };
const TENANT = { title: "Tenant", look: "name", cell: (command) => command.tenant_id ?? muted("Unreadable") };
const DETAILS = [
  {
    title: "Command",
    look: "name",
    cell: ({ id, type }) => twoLines(type ? h("code", type) : muted("Unreadable"), id),
  },
  { title: "Schedule", look: "name", cell: (command) => command.schedule_name },
  {
    title: "Cause",
    look: "roomy",
    cell: ({ cause, topic, partition, offset }) => twoLines(cause, `${topic}, partition ${partition}, offset ${offset}`),
  },
];

export function rejectedCommandsPage(view) {
  return page(view, "Rejected commands", view.api.at("rejected-commands"), [WHEN, ...DETAILS]);
}

export function allRejectedCommandsPage(view) {
  return page(view, "All rejected commands", resource("rejected-commands"), [WHEN, TENANT, ...DETAILS]);
}

async function page(view, title, rejected, columns) {
  const list = await listing(view, {
    load: rejected.get,
    render: (commands) => table(columns, commands),
    empty: () => emptyState("good", "No rejected commands", "A command from Kafka that is refused is listed here."),
    everyMs: 5000,
  });
  const lead = "These commands from Kafka changed nothing. Correct what the cause names, and send them again.";
  return [pageHeader({ title, lead }), list.element];
}
