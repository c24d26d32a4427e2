// A set of labelled fields. A field that the user did not touch gives back exactly the value that it was given,
// whatever an input would have done to it.
//
// A field's spec has a `name`, a `label` and a `control`, and may have a `hint`, be `required`, be `wide`,
// and say `when` it applies.

import { Problem } from "../core/api.js";
import { h, newId, show } from "../core/dom.js";
import { placeInField, plainWords } from "../core/faults.js";
import { capitalised } from "../core/words.js";
import { controls, Unreadable } from "./controls.js";
import { notice } from "./notices.js";

class Field {
  #fault = h("p.fault", { id: newId() });

  constructor(spec, initial) {
    this.spec = spec;
    this.initial = initial;
    this.control = (spec.control ?? controls.text)(spec, initial);
    this.initialState = this.control.state();

    const { input, element } = this.control;
    const hint = h("p.hint", { id: newId() }, spec.hint);
    const look = { class: spec.wide && "wide" };
    if (input) {
      input.id = newId();
      input.setAttribute("aria-describedby", `${hint.id} ${this.#fault.id}`);
      if (spec.required) input.setAttribute("aria-required", "true");
      this.element = h("div.field", look, h("label", { for: input.id }, spec.label), element, this.#fault, hint);
    } else {
      this.element = h("fieldset.field", look, h("legend", spec.label), element, this.#fault, hint);
    }
  }

  get touched() {
    return this.control.state() !== this.initialState;
  }

  get value() {
    const value = this.touched || this.initial === undefined ? this.control.value() : this.initial;
    if (this.spec.required && value === null) throw new Unreadable("is required");
    return value;
  }

  showFault(text) {
    this.#fault.textContent = text ? capitalised(text) : "";
    this.control.input?.setAttribute("aria-invalid", Boolean(text));
  }
}

export class Form {
  #fields = new Map();
  /** Where the faults that belong to no field appear. */
  faults = h("div.faults", { role: "alert" });

  constructor(specs, values = {}) {
    for (const spec of specs) {
      const field = new Field(spec, values[spec.name]);
      field.element.addEventListener("input", () => {
        field.showFault(null);
        this.update();
      });
      this.#fields.set(spec.name, field);
    }
    this.update();
  }

  /** The named fields, or all. */
  elements(names = [...this.#fields.keys()]) {
    return names.map((name) => this.#fields.get(name)?.element);
  }

  state() {
    return JSON.stringify([...this.#fields.values()].map((field) => field.control.state()));
  }

  touched() {
    return [...this.#fields.keys()].filter((name) => this.#fields.get(name).touched);
  }

  /** Types into a field as the user would. */
  enter(name, text) {
    const { input } = this.#fields.get(name).control;
    input.value = text;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** The values of the named fields that apply. Throws a Problem that lists each one that cannot be read. */
  read(names = [...this.#fields.keys()]) {
    const values = {};
    const errors = [];
    for (const name of names) {
      const field = this.#fields.get(name);
      try {
        if (!field.element.hidden) values[name] = field.value;
      } catch (error) {
        if (!(error instanceof Unreadable)) throw error;
        errors.push({ field: name, detail: `${field.spec.label} ${error.message}` });
      }
    }
    if (errors.length) throw new Problem(422, errors.map(({ detail }) => detail).join("; "), errors);
    return values;
  }

  /** The values that can be read. Each other field shows its fault, and gives what was typed under `unreadable`. */
  readEach() {
    const [values, unreadable] = [{}, {}];
    for (const [name, field] of this.#fields) {
      try {
        Object.assign(values, this.read([name]));
      } catch (problem) {
        if (!problem.errors) throw problem;
        field.showFault(problem.message);
        unreadable[name] = field.control.input?.value;
      }
    }
    return { values, unreadable };
  }

  clearFaults() {
    show(this.faults);
    for (const field of this.#fields.values()) field.showFault(null);
  }

  /** Puts each fault beside its field, and takes the user to the first. */
  showProblem(problem) {
    if (problem.status === undefined) console.error(problem);
    this.clearFaults();
    const errors = problem.errors ?? [];
    const labels = new Map([...this.#fields].map(([name, { spec }]) => [name, spec.label]));
    const placed = [];
    const unplaced = [];
    for (const { field: path, detail } of errors) {
      const field = this.#fieldAt(path);
      const words = plainWords(detail, labels);
      if (!field) {
        unplaced.push(path ? `${labels.get(path) ?? path}: ${words}` : words);
        continue;
      }
      field.showFault(field.spec.name === path ? words : `${placeInField(path, field.spec)}: ${words}`);
      field.element.closest("details")?.setAttribute("open", "");
      placed.push(field);
    }
    const rest = errors.length ? unplaced.join("; ") : plainWords(problem.message, labels);
    if (rest) show(this.faults, notice(problem.inDoubt ? "warn" : "bad", null, capitalised(rest)));
    placed[0]?.element.querySelector("input, textarea, select")?.focus();
  }

  #fieldAt(path) {
    const shown = [...this.#fields.values()].filter((field) => !field.element.hidden);
    return shown.find(({ spec }) => [".", "["].some((mark) => `${path}.`.startsWith(spec.name + mark)));
  }

  /** Shows the fields that apply, and lets controls follow the fields that they depend on. */
  update() {
    const stateOf = (name) => this.#fields.get(name).control.state();
    for (const { spec, element, control } of this.#fields.values()) {
      control.follow?.(stateOf);
      if (spec.when) element.hidden = !spec.when(stateOf);
    }
  }
}
