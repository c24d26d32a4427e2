// The API's refusals in the words of the screen.

import { spaced } from "./words.js";

const PHRASES = [
  [/\bquota_triggers allows\b/, "the tenant's quota allows"],
  [/must match (the )?pattern '?\S*@.*/, "must be an email address, such as ada@example.com"],
  [/must match (the )?pattern .*/, "has a character or a form that is not allowed"],
];

/** `labels` maps the API's names of fields to their labels. Names that are also ordinary words are left alone. */
export function plainWords(text, labels = new Map()) {
  const plain = PHRASES.reduce((result, [pattern, words]) => result.replace(pattern, words), text);
  return plain.replace(/(?<![\w'"./-])[a-z]+(_[a-z]+)+(?![\w'"=/-])/g, (name) =>
    labels.has(name) ? `“${labels.get(name)}”` : name,
  );
}

/** Names a place such as `admin_emails[0]`, in the field with that `name` and `label`. */
export function placeInField(path, { name, label }) {
  const steps = [...path.slice(name.length).matchAll(/\[(\d+)\]|[^.[]+/g)];
  return [label, ...steps.map(([step, index]) => (index ? `entry ${Number(index) + 1}` : spaced(step)))].join(", ");
}
