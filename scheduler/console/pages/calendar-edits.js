// What an edit of a calendar would move, and the calendar's earlier revisions.

import { h } from "../core/dom.js";
import { stamp } from "../core/time.js";
import { counted } from "../core/words.js";
import { showDetails } from "../ui/dialog.js";
import { muted, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";

const REVISIONS_SHOWN = 20;
const MOVES_SHOWN = 10;

const MOVE_COLUMNS = [
  { title: "Schedule", cell: (move) => move.schedule_name },
  { title: "Runs now", cell: ({ before, original }) => (before ? stamp(before) : muted(`Skips ${stamp(original)}`)) },
  { title: "After this edit", cell: afterEdit },
];

function afterEdit({ after, kept }) {
  if (kept) return "Keeps its time, as the new one has passed";
  return after ? stamp(after) : "Skipped";
}

/** Shows the answer to a dry run. */
export function comingMoves({ outcome, schedules, moves, truncated }) {
  if (outcome === "unchanged") return muted("Nothing is changed yet.");
  const users = `It is used by ${counted(schedules, "schedule")}.`;
  if (!moves.length && !truncated) return muted(`${users} No coming run changes in the next five years.`);
  return h(
    "div.stack",
    h("p", h("strong", `This edit ${moves.length ? "changes" : "may change"} coming runs. `), users),
    movesTable(moves, truncated),
  );
}

/** The first of the runs that an edit moves. */
export function movesTable(moves, truncated) {
  return [
    table(MOVE_COLUMNS, moves.slice(0, MOVES_SHOWN), (move) => `${move.schedule_name} ${move.original}`),
    (truncated || moves.length > MOVES_SHOWN) && muted("More may change. duecourse calendar update --dry-run lists them."),
  ];
}

/** `excludes(revision)` shows what one of them excludes. */
export async function showRevisions(view, name, excludes) {
  const { items, next } = await view.api.at("calendars", name, "revisions").get({ limit: REVISIONS_SHOWN });
  const period = ({ updated_at: from, superseded_at: to }) => twoLines(`Since ${stamp(from)}`, to && `until ${stamp(to)}`);
  const columns = [
    { title: "Revision", cell: ({ revision }) => String(revision) },
    { title: "In force", cell: period },
    { title: "Excludes", look: "roomy", cell: excludes },
  ];
  const content = [
    table(columns, items, ({ created_at: created, revision }) => `${created} ${revision}`),
    next && muted("duecourse calendar revisions lists the earlier ones."),
  ];
  showDetails(`Revisions of ${name}`, content);
}
