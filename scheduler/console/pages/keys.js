// A tenant's keys.

import { h } from "../core/dom.js";
import { session } from "../core/session.js";
import { writeButton } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { ask, showSecret } from "../ui/dialog.js";
import { listing } from "../ui/listing.js";
import { emptyState } from "../ui/notices.js";
import { badge, pageHeader, timeAndAge, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";

const FIELDS = [
  { name: "description", label: "Description", wide: true, hint: "Who or what will use it. The audit trail names the key by this." },
  {
    name: "scope",
    label: "Scope",
    control: controls.oneOf,
    wide: true,
    options: [
      ["read", "Read only"],
      ["write", "Read and write"],
    ],
  },
  { name: "expires_at", label: "Expires", control: controls.time, through: true, wide: true, hint: "Leave it empty for never." },
];

const isOwn = (key) => session.identity?.actor === `key:${key.id}`;

const badges = (key) => h("span.chips", badge(key.scope), isOwn(key) && badge("yours"), key.expired && badge("expired"));

export async function keysPage(view) {
  const keys = view.api.at("keys");
  const create = () => writeButton("New key", () => askForKey(view, keys), { look: "primary", icon: "plus" });
  const columns = [
    { title: "Key", look: "lead", cell: (key) => twoLines(key.description ?? "No description", h("code", key.id)) },
    { title: "Scope", cell: badges },
    { title: "Created", look: "tight", cell: (key) => timeAndAge(key.created_at) },
    { title: "Expires", look: "tight", cell: (key) => (key.expires_at ? timeAndAge(key.expires_at) : "Never") },
    {
      title: "Actions",
      look: "buttons",
      cell: (key) => writeButton("Revoke", () => askToRevoke(view, keys, key), { look: "small danger" }),
    },
  ];
  const list = await listing(view, {
    load: keys.get,
    render: (items) => table(columns, items),
    empty: () => emptyState("keys", "No keys yet", "Give each person and program a key of its own.", create()),
    everyMs: 10_000,
  });
  const lead = "Tokens for the API, the command line and this console. Each sees only this tenant.";
  return [pageHeader({ title: "Keys", lead, actions: create() }), list.element];
}

function askForKey(view, keys) {
  ask({
    title: "New key",
    fields: FIELDS,
    confirm: "Create key",
    async submit(values) {
      const { key } = await keys.post(values);
      showSecret("Your new key", "Duecourse keeps only its hash.", key);
      await view.refresh();
    },
  });
}

function askToRevoke(view, keys, key) {
  ask({
    title: `Revoke ${key.description ?? "this key"}?`,
    text: isOwn(key)
      ? "You are signed in with this key, so you will be signed out."
      : "Whatever uses it loses access at once.",
    confirm: "Revoke key",
    danger: true,
    async submit() {
      await keys.at(key.id).delete();
      await view.refresh();
    },
  });
}
