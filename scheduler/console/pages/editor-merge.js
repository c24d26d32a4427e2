// Putting an edit on top of a version that someone else saved meanwhile.

import { h } from "../core/dom.js";
import { writeJson } from "../core/json.js";
import { notice } from "../ui/notices.js";
import { TERM_FIELDS } from "./definition-fields.js";
import { differences } from "./versions.js";

const same = (one, other) => writeJson(one ?? null) === writeJson(other ?? null);

/** `changes` were made to `base`. Gives them as changes to `theirs`, keeping both sides' entries of labels and headers. */
export function onTop(base, theirs, changes) {
  const merged = { ...changes };
  if (changes.labels) merged.labels = mergeEntries(base.labels, theirs.labels, changes.labels);
  if (changes.delivery && theirs.delivery) {
    const headers = [base, theirs, changes].map(({ delivery }) => delivery?.headers ?? {});
    merged.delivery = mergeEntries(base.delivery ?? {}, theirs.delivery, changes.delivery);
    if (!headers.some(Array.isArray)) merged.delivery.headers = mergeEntries(...headers);
  }
  return merged;
}

function mergeEntries(base, theirs, mine) {
  const [before, after, merged] = [base, mine, theirs].map((entries) => new Map(Object.entries(entries)));
  for (const key of new Set([...before.keys(), ...after.keys()])) {
    if (same(before.get(key), after.get(key))) continue;
    if (after.get(key) === undefined) merged.delete(key);
    else merged.set(key, after.get(key));
  }
  return Object.fromEntries(merged);
}

/** Says what they changed, and which of that the edit would replace. */
export function conflictNotice(base, theirs, changes) {
  const changed = (one, other, name) => !same(one[name], other[name]);
  const clashes = (name) => {
    if (!(name in changes) || !changed(base, theirs, name)) return false;
    if (name !== "labels") return changed(theirs, changes, name);
    const keys = Object.keys({ ...base.labels, ...theirs.labels });
    return keys.some((key) => changed(base.labels, theirs.labels, key) && changed(theirs.labels, changes.labels, key));
  };
  const replaced = [{ name: "recurrence", label: "Rule" }, ...TERM_FIELDS].filter(({ name }) => clashes(name));
  return notice(
    "warn",
    "Someone else changed this schedule while you were editing.",
    "Nothing of yours is saved yet. The form and its preview now have your changes on top of theirs, which are:",
    differences(base, theirs),
    replaced.length > 0 && h("p", `You both changed: ${replaced.map(({ label }) => label).join(", ")}. Yours would win.`),
  );
}
