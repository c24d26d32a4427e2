// Opening a run by its id alone.

import { resource } from "../core/api.js";
import { go, href } from "../core/locations.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";

export function findRunButton() {
  return button("Find a run", askForRunId, { icon: "search" });
}

function askForRunId() {
  ask({
    title: "Find a run",
    fields: [{ name: "id", label: "Run id", required: true, wide: true, placeholder: "run_…" }],
    confirm: "Open",
    async submit({ id }) {
      const { tenant } = await resource("runs", id).get();
      go(href("t", tenant, "runs", id));
    },
  });
}
