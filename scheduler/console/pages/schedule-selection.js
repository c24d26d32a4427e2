// Choosing rows of the list of schedules, or all that match its filter, for a bulk job.

import { h } from "../core/dom.js";
import { patch } from "../core/patch.js";
import { session } from "../core/session.js";
import { counted } from "../core/words.js";
import { button } from "../ui/buttons.js";
import { muted } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { ACTIONS, askForBulkJob } from "./bulk.js";

export class ScheduleSelection {
  #names = new Set();
  #allThatMatch = false;
  #filter = "";

  /** `report` shows what a job did. */
  constructor(view, columns, report) {
    Object.assign(this, { view, columns, report });
  }

  /** The table and its actions. `query` is the one that gave these rows, so that a job acts on what is shown. */
  render(schedules, query) {
    if (!session.canWrite || query.state === "deleted") return table(this.columns, schedules);
    const select = selectionOf(query);
    if (JSON.stringify(select) !== this.#filter) this.#clear();
    this.#filter = JSON.stringify(select);
    return h("div.stack.selectable", this.#content(schedules, select));
  }

  #clear() {
    this.#names.clear();
    this.#allThatMatch = false;
  }

  #content(schedules, select) {
    const changing = (change) => () => {
      change();
      patch(document.querySelector(".selectable"), this.#content(schedules, select));
    };
    const isChosen = ({ name }) => this.#allThatMatch || this.#names.has(name);
    const tick = (label, rows) => {
      const checked = rows.every(isChosen);
      const onclick = changing(() => {
        if (this.#allThatMatch) this.#names = new Set(schedules.map(({ name }) => name));
        this.#allThatMatch = false;
        for (const { name } of rows) this.#names[checked ? "delete" : "add"](name);
      });
      const state = { "aria-checked": String(checked), "aria-label": label };
      return h("button.tick", { type: "button", role: "checkbox", ...state, onclick });
    };
    const [first, ...rest] = this.columns;
    const cell = (schedule) =>
      h("div.ticked", tick(`Select ${schedule.name}`, [schedule]), h("div", first.cell(schedule)));
    return [
      h("div.actions.selection", tick("Select this page", schedules), this.#bar(select, changing)),
      table([{ ...first, cell }, ...rest], schedules),
    ];
  }

  #bar(select, changing) {
    const small = { look: "small" };
    const chooseAll = changing(() => (this.#allThatMatch = true));
    const offerAll = Object.keys(select).length
      ? !this.#allThatMatch && button("Select all that match", chooseAll, small)
      : muted("Filter the list to select all that match.");
    if (!this.#allThatMatch && !this.#names.size) return offerAll;
    const onStart = (...notices) => {
      this.#clear();
      this.report(...notices);
    };
    const act = (action) => () =>
      askForBulkJob(this.view, action, this.#allThatMatch ? select : { names: [...this.#names] }, onStart);
    return [
      h("strong", this.#allThatMatch ? "All that match" : `${counted(this.#names.size, "schedule")} selected`),
      Object.entries(ACTIONS).map(([action, { verb, look = "" }]) =>
        button(`${verb}…`, act(action), { look: `small ${look}` }),
      ),
      button("Clear selection", changing(() => this.#clear()), small),
      offerAll,
    ];
  }
}

/** The `select` of a bulk request that matches what this query of the list does. */
function selectionOf({ q, state, target, label }) {
  const pairs = label.filter((each) => each.includes("=")).map((each) => each.split(/=(.*)/s, 2));
  const keys = label.filter((each) => !each.includes("="));
  const labels = pairs.length && Object.fromEntries(pairs);
  const parts = { q, state, target, labels, label_keys: keys.length && keys };
  return Object.fromEntries(Object.entries(parts).filter(([, value]) => value));
}
