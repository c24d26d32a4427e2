// The service as its operator sees it.

import { resource } from "../core/api.js";
import { h } from "../core/dom.js";
import { href } from "../core/locations.js";
import { duration, relative, stamp } from "../core/time.js";
import { counted, number } from "../core/words.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { notice } from "../ui/notices.js";
import { badge, card, facts, muted, pageHeader, tile, twoLines } from "../ui/parts.js";
import { barPlot, legend, linePlot } from "../ui/plots.js";
import { table } from "../ui/table.js";
import { quotaColumns, withUse } from "./quota-use.js";

const WORRYING_AGE_S = 30;
// A running reader reports every 2 s.
const STALE_AFTER_S = 10;
const TENANTS_SHOWN = 10;

export async function overviewPage(view) {
  return Promise.all([
    view.live(async () => describe(view, await resource("overview").get()), { essential: true, everyMs: 5000 }),
    view.live(quotaUse, { everyMs: 15_000 }),
  ]);
}

function describe(view, overview) {
  return [
    pageHeader({
      title: "Overview",
      lead: `Duecourse ${overview.version} · schema ${overview.schema_revision} · tzdata ${overview.tzdata_version}`,
      actions: holdButton(view, overview.dispatch_held),
    }),
    overview.clock_step && clockStep(view, overview),
    overview.dispatch_held &&
      notice("bad", "Dispatch is held.", "Instants are still decided, but every tenant's runs wait."),
    h("div.tiles", tiles(overview)),
    overview.series.length > 1 && h("div.columns.even", throughput(overview.series), lateness(overview.series)),
    h("div.columns.even", card("Lease owners", leases(overview)), consumers(overview)),
    overview.commands && commands(overview),
  ];
}

/** A lag is what a reader saw when it last looked, which says nothing once it has stopped looking. */
function isStale({ checked_at: checked }, now) {
  return !checked || Date.parse(now) - Date.parse(checked) > STALE_AFTER_S * 1000;
}

function lagTile({ projections, database_time: now }) {
  if (!projections.length) return tile("Consumer lag", "Unknown", "no streams role has reported", "warn");
  const stale = projections.find((projection) => isStale(projection, now));
  if (stale) return tile("Consumer lag", "Unknown", `streams last reported ${relative(stale.checked_at)}`, "bad");
  const lag = projections.reduce((sum, projection) => sum + projection.lag, 0);
  return tile("Consumer lag", number(lag), "platform events not yet applied", lag ? "warn" : "good");
}

function tiles(overview) {
  const { oldest_due_age_s: overdue, outbox, workers, unowned_partitions: unowned } = overview;
  const age = (seconds) => (seconds === null ? "None" : duration(seconds));
  const tone = (seconds) => (seconds > WORRYING_AGE_S ? "bad" : "good");
  const waiting = `${outbox.size_is_estimate ? "about " : ""}${counted(outbox.size, "event")} waiting for Kafka`;
  const ownership = unowned ? `${counted(unowned, "partition")} without an owner` : "every partition has an owner";
  return [
    tile("Oldest overdue instant", age(overdue), "not yet decided", tone(overdue)),
    tile("Outbox age", age(outbox.oldest_age_s), waiting, tone(outbox.oldest_age_s)),
    lagTile(overview),
    tile("Workers", workers.length, ownership, unowned ? "bad" : "good"),
  ];
}

function throughput(series) {
  const points = series.map(({ minute, runs, sampled }) => ({
    at: Date.parse(minute),
    value: runs,
    title: `${stamp(minute)}: ${sampled ? "about " : ""}${counted(runs, "run")}`,
  }));
  const format = new Intl.NumberFormat("en", { notation: "compact" }).format;
  return card("Throughput", barPlot("Runs a minute, over the last hour", points, format), muted("runs a minute"));
}

function lateness(series) {
  const lines = [
    { name: "99th percentile", tone: "warn", values: series.map((point) => point.lateness_p99_s) },
    { name: "Median", tone: "accent", values: series.map((point) => point.lateness_p50_s) },
  ];
  const instants = series.map(({ minute }) => Date.parse(minute));
  const plot = linePlot("How late runs started, over the last hour", instants, lines, duration);
  return card("Lateness", plot, legend(lines.map(({ name, tone }) => [name, tone])));
}

function leases({ workers, lease_owners: owners }) {
  const ids = [...new Set([...workers.map(({ id }) => id), ...owners.map(({ owner }) => owner)])];
  if (!ids.length)
    return notice("bad", "No worker is running,", "so nothing is decided. Start one with duecourse serve.");
  const about = (id) => {
    const worker = workers.find((each) => each.id === id);
    return worker ? `started ${relative(worker.started_at)} · tzdata ${worker.tzdata_version}` : "no longer running";
  };
  const columns = [
    { title: "Worker", cell: (id) => twoLines(h("code", id), about(id)) },
    {
      title: "Partitions",
      look: "tight",
      cell: (id) => owners.find(({ owner }) => owner === id)?.partitions.length ?? 0,
    },
  ];
  return table(columns, ids, (id) => id);
}

function consumers({ projections, database_time: now }) {
  const group = ({ consumer_group: name, checked_at: checked }) =>
    twoLines(h("code", name), `checked ${relative(checked)}`);
  const lag = ({ lag: count, expired_records: lost, ...report }) => [
    isStale(report, now) ? badge("Unknown", "bad") : number(count),
    lost > 0 && [" ", badge(`${number(lost)} expired unread`, "bad")],
  ];
  const columns = [
    { title: "Group", cell: group },
    { title: "Lag", look: "tight", cell: lag },
  ];
  const content = projections.length
    ? table(columns, projections, (projection) => projection.consumer_group)
    : h("p.muted", "No streams role has reported, so tenants' status and entitlements may be out of date.");
  return card("Consumers", content, h("a", { href: href("rejected-events") }, "Rejected events"));
}

function commands({ commands: { lag, current_at: current, rejected_last_hour: rejected, ...report }, database_time: now }) {
  const behind = current && Math.max(0, (Date.parse(now) - Date.parse(current)) / 1000);
  const state =
    current && behind <= WORRYING_AGE_S && !isStale(report, now)
      ? badge("Current", "good")
      : badge(current ? `Behind by ${duration(behind)}` : "Never current", "bad");
  const content = facts([
    ["Reader", state],
    ["Not yet applied", isStale(report, now) ? "Unknown" : number(lag)],
    ["Rejected in the last hour", number(rejected)],
  ]);
  return card("Commands from Kafka", content, h("a", { href: href("all-rejected-commands") }, "All rejected commands"));
}

async function quotaUse() {
  const { items, next } = await withUse(await resource("tenants").get({ limit: TENANTS_SHOWN }));
  const name = ({ id }) => h("a", { href: href("t", id, "settings") }, id);
  const columns = [{ title: "Tenant", look: "lead", cell: name }, ...quotaColumns];
  const all = h("a", { href: href("tenants") }, next ? `The first ${TENANTS_SHOWN}. See all tenants` : "All tenants");
  return card("Quota use", items.length ? table(columns, items) : h("p.muted", "There are no tenants yet."), all);
}

function clockStep(view, { clock_step: { step_s: step }, database_time: now }) {
  const question = {
    title: `Is it really ${stamp(now)}?`,
    text: "The service goes on from this time, and instants that it passed over count as missed.",
    confirm: "Confirm the time",
    danger: true,
    submit: async () => {
      await resource("clock", "confirm").post();
      await view.refresh();
    },
  };
  return notice(
    "bad",
    `The database's clock has stepped ${step > 0 ? "forward" : "back"} by ${duration(Math.abs(step))}.`,
    "Nothing is run, changed or dropped until the clock is corrected, or you confirm the new time. ",
    button("Confirm the new time", () => ask(question), { look: "danger" }),
  );
}

function holdButton(view, held) {
  async function send(action) {
    await resource("dispatch", action).post();
    await view.refresh();
  }
  if (held) return button("Release dispatch", () => send("release"), { look: "primary", icon: "play" });
  const question = {
    title: "Hold all dispatch?",
    text: "No run of any tenant is delivered until you release it. Instants are still decided, and wait.",
    confirm: "Hold everything",
    danger: true,
    submit: () => send("hold"),
  };
  return button("Hold dispatch", () => ask(question), { look: "danger", icon: "pause" });
}
