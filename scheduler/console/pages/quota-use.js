// How much of its quotas a tenant uses.

import { resource, unlessNotFound } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/words.js";
import { muted } from "../ui/parts.js";

/** A list leaves out the use, which is costly to count. A tenant that was deleted meanwhile is dropped. */
export async function withUse(page) {
  const tenants = await Promise.all(page.items.map(({ id }) => resource("tenants", id).get().catch(unlessNotFound)));
  return { ...page, items: tenants.filter(Boolean) };
}

export function usage(label, used, limit) {
  if (limit === null) return [number(used), muted(" of unlimited")];
  const share = limit ? used / Number(limit) : 1;
  const bar = h("progress", { value: Math.min(1, share), class: share >= 0.9 && "bad", "aria-label": label });
  return h("div", number(used), muted(` of ${number(limit)}`), bar);
}

export const quotaColumns = [
  { title: "Schedules", cell: ({ use, limits }) => usage("Schedules", use.schedules, limits.quota_triggers) },
  { title: "In flight", cell: ({ use, limits }) => usage("In flight", use.in_flight, limits.quota_inflight) },
  { title: "Waiting", cell: ({ use }) => number(use.pending) },
  {
    title: "Rate limit",
    cell: ({ limits: { quota_dispatch_per_s: rate } }) => (rate === null ? muted("None") : `${number(rate)} a second`),
  },
];
