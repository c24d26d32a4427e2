// Inputs for a list that the user can grow: each row is a small form of its own.

import { h } from "../core/dom.js";
import { button } from "./buttons.js";
import { Unreadable } from "./controls.js";
import { Form } from "./form.js";

/** The spec names its `columns`, which are field specs, and the `noun` for one row. */
export function rows(spec, initial) {
  const forms = new Set();
  const list = h("div.rows");
  const announce = () => list.dispatchEvent(new Event("input", { bubbles: true }));

  function addRow(values) {
    const form = new Form(spec.columns, values);
    const remove = () => {
      forms.delete(form);
      row.remove();
      add.focus();
      announce();
    };
    const look = { look: "quiet", icon: "close", describe: `Remove this ${spec.noun}` };
    const row = h("div.row", form.elements(), button("", remove, look));
    forms.add(form);
    list.append(row);
    return row;
  }

  function addEmptyRow() {
    addRow({}).querySelector("input").focus();
    announce();
  }

  function value() {
    try {
      return [...forms].map((form) => form.read());
    } catch (problem) {
      throw new Unreadable(`cannot be saved: ${problem.message}`);
    }
  }

  const add = button(`Add ${spec.noun}`, addEmptyRow, { look: "small repeatable", icon: "plus" });
  for (const values of initial ?? []) addRow(values);
  return { element: [list, add], state: () => [...forms].map((form) => form.state()).join(), value };
}

/** An object whose values are texts. */
export function pairs(spec, initial) {
  const columns = [
    { name: "key", label: "Key", required: true },
    { name: "value", label: "Value", verbatim: true },
  ];
  const entries = Object.entries(initial ?? {}).map(([key, value]) => ({ key, value }));
  const control = rows({ ...spec, columns }, entries);

  function value() {
    const entered = control.value().map((row) => [row.key, row.value]);
    if (new Set(entered.map(([key]) => key)).size < entered.length) throw new Unreadable("have the same key twice");
    return Object.fromEntries(entered);
  }

  return { ...control, value };
}
