// Filters by label, as people type them.

export const LABELS_FILTER = { name: "label", label: "Labels", placeholder: "team=billing, owner" };

/** The API's `label` values for a list such as `team = billing, owner`. A key alone matches any value. */
export function labelFilters(text) {
  const labels = [];
  for (const part of (text ?? "").split(",")) {
    // In `regions=eu,us`, the comma is part of the value.
    if (labels.at(-1)?.includes("=") && /^[^\s=][^=]*$/.test(part)) labels.push(`${labels.pop()},${part}`);
    else if (part.trim()) labels.push(part);
  }
  return labels.map((label) => label.trim().replace(/\s*=\s*/, "="));
}
