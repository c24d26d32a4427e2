// A tenant's targets.

import { h } from "../core/dom.js";
import { writeButton } from "../ui/buttons.js";
import { listing } from "../ui/listing.js";
import { emptyState } from "../ui/notices.js";
import { pageHeader, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { targetBadges } from "./target.js";
import { askForTarget } from "./target-form.js";

const EMPTY_TEXT = "A target is a URL, a Kafka topic or a command. A schedule without one publishes an event.";

export async function targetsPage(view) {
  const create = () => writeButton("New target", () => askForTarget(view, null), { look: "primary", icon: "plus" });
  const columns = [
    { title: "Name", look: "lead", cell: ({ name }) => h("a", { href: view.href("targets", name) }, name) },
    { title: "Kind", look: "tight", cell: ({ kind }) => kind },
    {
      title: "Endpoint",
      look: "roomy",
      cell: (target) => twoLines(h("code", target.endpoint), target.verification_error),
    },
    { title: "State", look: "tight", cell: (target) => h("span.chips", targetBadges(target)) },
  ];
  const list = await listing(view, {
    load: view.api.at("targets").get,
    render: (targets) => table(columns, targets),
    empty: () => emptyState("targets", "No targets yet", EMPTY_TEXT, create()),
  });
  return [pageHeader({ title: "Targets", lead: "Where runs are delivered.", actions: create() }), list.element];
}
