// Who changed what, and when.

import { h } from "../core/dom.js";
import { indent, writeJson } from "../core/json.js";
import { listing } from "../ui/listing.js";
import { emptyState } from "../ui/notices.js";
import { codeBlock, facts, pageHeader, timeAndAge } from "../ui/parts.js";
import { table } from "../ui/table.js";

export async function auditPage(view) {
  const lead = "Every change to this tenant, newest first. It holds no payloads or secrets.";
  return [pageHeader({ title: "Audit trail", lead }), await auditList(view, view.api.at("audit"))];
}

export async function auditList(view, audit) {
  const subject = ({ subject: name, schedule_id: id }) =>
    id ? h("a.plain", { href: view.scheduleHref(name, id) }, name) : name;
  const columns = [
    { title: "When", look: "tight", cell: ({ at }) => timeAndAge(at) },
    { title: "Action", look: "tight", cell: ({ action }) => h("code", action) },
    { title: "Subject", look: "name", cell: subject },
    { title: "By", look: "name", cell: ({ actor }) => actor },
    { title: "Details", look: "roomy", cell: details },
  ];
  const list = await listing(view, {
    load: audit.get,
    render: (entries) => table(columns, entries),
    empty: () => emptyState("audit", "No changes yet", "Each change is recorded here with who made it."),
    everyMs: 5000,
  });
  return list.element;
}

function details({ prior_value: prior, detail }) {
  if (prior === null && detail === null) return null;
  const block = (value) => value !== null && codeBlock(indent(writeJson(value)));
  const gist = detail?.changed?.join(", ") ?? detail?.reason ?? "Show";
  return h(
    "details",
    h("summary", gist),
    facts([
      ["Change", block(detail)],
      ["Before", block(prior)],
    ]),
  );
}
