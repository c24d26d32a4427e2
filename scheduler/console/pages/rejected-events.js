// Platform events that could not be read.

import { resource } from "../core/api.js";
import { h } from "../core/dom.js";
import { listing } from "../ui/listing.js";
import { emptyState } from "../ui/notices.js";
import { codeBlock, pageHeader, timeAndAge, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";

const COLUMNS = [
  { title: "When", look: "tight", cell: (event) => timeAndAge(event.rejected_at) },
  {
    title: "Where",
    cell: (event) =>
      twoLines(`${event.topic}, partition ${event.partition}, offset ${event.offset}`, event.consumer_group),
  },
  {
    title: "Reason",
    look: "roomy",
    cell: ({ reason, value }) => h("details", h("summary", reason), codeBlock(value ?? "The record has no value.")),
  },
];

export async function rejectedEventsPage(view) {
  const list = await listing(view, {
    load: resource("rejected-events").get,
    render: (events) => table(COLUMNS, events),
    empty: () => emptyState("good", "No rejected events", "Every platform event so far could be read."),
    everyMs: 10_000,
  });
  const lead = "Platform events that could not be read were passed over. If one mattered, repair its tenant by hand.";
  return [pageHeader({ title: "Rejected events", lead }), list.element];
}
