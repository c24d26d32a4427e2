// Who changed what, and when.

import { h } from "../core/dom.js";
import { indent, writeJson } from "../core/json.js";
import { controls } from "../ui/controls.js";
import { listing } from "../ui/listing.js";
import { emptyState } from "../ui/notices.js";
import { codeBlock, facts, pageHeader, timeAndAge, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { PERIOD_FIELDS } from "./runs.js";

const FILTERS = [
  { name: "actor", label: "By", control: controls.text, placeholder: "A whole name, or an actor" },
  { name: "action", label: "Action", control: controls.text, placeholder: "key.create, or key" },
  ...PERIOD_FIELDS,
];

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
    { title: "By", look: "name", cell: author },
    { title: "Details", look: "roomy", cell: details },
  ];
  const list = await listing(view, {
    filters: FILTERS,
    load: audit.get,
    render: (entries) => table(columns, entries),
    empty: () => emptyState("audit", "No changes yet", "Each change is recorded here with who made it."),
    everyMs: 5000,
  });
  return list.element;
}

/** A name can be chosen freely, so the actor is always shown with it. */
function author({ actor, actor_name: name }) {
  return name ? twoLines(name, h("code", actor)) : actor;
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
