// The counts of runs by day: a tenant's, and every tenant's for the operator.

import { resource } from "../core/api.js";
import { h } from "../core/dom.js";
import { now } from "../core/time.js";
import { capitalised } from "../core/words.js";
import { button } from "../ui/buttons.js";
import { listing } from "../ui/listing.js";
import { emptyState } from "../ui/notices.js";
import { pageHeader } from "../ui/parts.js";
import { table } from "../ui/table.js";

const COUNTS = ["succeeded", "failed", "skipped", "attempts", "cancelled", "unknown"];
const LEAD = "Runs by the UTC day for which they were scheduled, and by the state that they have now.";
const PERIOD = [
  { name: "from", label: "From", type: "date" },
  { name: "to", label: "To", type: "date" },
];
const DAY_COLUMNS = [
  { title: "Day (UTC)", look: "lead tight", cell: (item) => item.day },
  ...COUNTS.map((name) => ({ title: capitalised(name), cell: (item) => Number(item[name]).toLocaleString("en") })),
];

export function usagePage(view) {
  const load = ({ from, to }) => view.api.at("usage").get({ from, to });
  const render = (days) => table(DAY_COLUMNS, [...days, total(days)], (item) => item.day);
  return page(view, "Usage", { filters: PERIOD, load, render });
}

export function allUsagePage(view) {
  const columns = [{ title: "Tenant", look: "name", cell: (item) => item.tenant }, ...DAY_COLUMNS];
  return page(view, "Usage of all", {
    filters: [...PERIOD, { name: "tenant", label: "Tenant id", placeholder: "Any" }],
    load: resource("usage").get,
    render: (items) => table(columns, items, (item) => `${item.day} ${item.tenant}`),
  });
}

async function page(view, title, parts) {
  if (!view.query.size) view.query.set("from", `${new Date(now()).toJSON().slice(0, 8)}01`);
  const empty = () => emptyState("usage", "Nothing to count yet", "A run is counted when it ends.");
  const list = await listing(view, { ...parts, empty, everyMs: 15_000 });
  const download = () => downloadCsv(parts.load, list.filters(), view.params.tenant);
  return [pageHeader({ title, lead: LEAD, actions: [button("Download CSV", download)] }), list.element];
}

function total(days) {
  const sums = COUNTS.map((name) => [name, days.reduce((sum, day) => sum + Number(day[name]), 0)]);
  return { day: "Total", ...Object.fromEntries(sums) };
}

/** Saves every page of the period. Tenant ids, dates and counts need no quoting. */
async function downloadCsv(load, filters, tenant) {
  const columns = ["tenant", "day", ...COUNTS];
  const lines = [columns];
  let cursor = null;
  do {
    const { items, next } = await load({ ...filters, cursor, limit: 1000 });
    lines.push(...items.map((item) => columns.map((name) => ({ tenant, ...item })[name])));
    cursor = next;
  } while (cursor);
  const href = URL.createObjectURL(new Blob(lines.map((cells) => `${cells.join()}\r\n`), { type: "text/csv" }));
  h("a", { href, download: "usage.csv" }).click();
  URL.revokeObjectURL(href);
}
