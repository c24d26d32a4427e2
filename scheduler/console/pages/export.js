// Downloading a tenant's targets, calendars and schedules as one document.

import { h } from "../core/dom.js";
import { indent, writeJson } from "../core/json.js";
import { button } from "../ui/buttons.js";
import { toast } from "../ui/notices.js";

const SECTIONS = ["targets", "calendars", "schedules"];
const PAGE_SIZE = 1000;

export function exportButton(view) {
  return button("Export all", async () => {
    const sections = {};
    for (const section of SECTIONS) sections[section] = await allItems(view.api.at("export", section));
    const href = URL.createObjectURL(new Blob([indent(writeJson(sections)), "\n"], { type: "application/json" }));
    h("a", { href, download: `${view.params.tenant}.json` }).click();
    URL.revokeObjectURL(href);
    toast("Exported. Payloads are in the clear, and each secret is the name of an environment variable.");
  });
}

async function allItems(list) {
  const items = [];
  let cursor;
  do {
    const page = await list.get({ limit: PAGE_SIZE, cursor });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor);
  return items;
}
