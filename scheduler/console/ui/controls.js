// The kinds of input. Each gives its `element`, its `state` as a text to compare, and its `value` for the API.

import { h, newId } from "../core/dom.js";
import { indent, JsonText } from "../core/json.js";
import { syntaxFault } from "../core/json-syntax.js";
import { duration } from "../core/time.js";
import { time } from "./time-control.js";
import { Unreadable } from "./unreadable.js";

export { Unreadable };

function typed(tag, spec, initial, read, attributes = {}) {
  const input = h(tag, {
    class: spec.code && "code",
    placeholder: spec.placeholder,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    ...attributes,
  });
  input.value = initial ?? "";
  return { element: input, input, state: () => input.value, value: () => read(input.value) };
}

function text(spec, initial) {
  const listId = spec.suggestions && newId();
  const read = (entered) => (spec.verbatim ? entered : entered.trim() || null);
  const control = typed("input", spec, initial, read, { type: spec.type ?? "text", list: listId });
  if (!listId) return control;
  const options = spec.suggestions.map((value) => h("option", { value }));
  return { ...control, element: [control.input, h("datalist", { id: listId }, options)] };
}

function paragraph(spec, initial) {
  return typed("textarea", spec, initial, (entered) => (entered.trim() ? entered : null), { rows: spec.rows ?? 2 });
}

function lines(spec, initial) {
  const read = (entered) => entered.split(/[\s,]+/).filter(Boolean);
  return typed("textarea", spec, initial?.join("\n"), read, { rows: spec.rows ?? 2 });
}

/** Its value is the digits as they were typed, so none is lost to rounding. */
function number(spec, initial) {
  const read = (entered) => {
    const digits = entered.trim().replace(/^(-?)0+(?=\d)/, "$1");
    if (!digits) return null;
    if (!(spec.signed ? /^-?\d+$/ : /^\d+(\.\d+)?$/).test(digits)) throw new Unreadable("must be a number, such as 60");
    return new JsonText(digits);
  };
  return typed("input", spec, initial, read, { type: "text", inputmode: spec.signed ? "text" : "decimal" });
}

function seconds(spec, initial) {
  const control = number(spec, initial);
  const unit = h("span.unit", { "aria-hidden": "true" });
  const spell = () => {
    const length = Number(control.input.value);
    unit.textContent = length >= 60 && length < 1e10 ? `seconds = ${duration(length, 4)}` : "seconds";
  };
  spell();
  return { ...control, element: h("div.with-unit", { oninput: spell }, control.input, unit) };
}

/** It starts from a JsonText and gives one. */
function json(spec, initial) {
  const read = (entered) => {
    if (!entered.trim()) return null;
    try {
      JSON.parse(entered);
    } catch {
      throw new Unreadable(`is not valid JSON at ${syntaxFault(entered)}`);
    }
    return new JsonText(entered.trim());
  };
  const shown = initial && initial.text !== "null" ? indent(initial.text) : "";
  return typed("textarea", { ...spec, code: true }, shown, read, { rows: spec.rows ?? 5 });
}

/** `options` holds pairs of a value and its label. */
function select(spec, initial) {
  const options = spec.options.map(([value, label]) => h("option", { value, selected: value === initial }, label));
  const input = h("select", options);
  return { element: input, input, state: () => input.value, value: () => input.value || null };
}

function checkbox(_spec, initial) {
  const input = h("input", { type: "checkbox", checked: Boolean(initial) });
  return { element: input, input, state: () => String(input.checked), value: () => input.checked };
}

function choices(type, spec, chosen) {
  const name = newId();
  const labels = spec.options.map(([value, label]) =>
    h("label", h("input", { type, name, value, checked: chosen.includes(value) }), h("span", label)),
  );
  const element = h("div.segments", labels);
  const values = () => [...element.querySelectorAll(":checked")].map((input) => input.value);
  return { element, state: () => values().join(), value: values };
}

function oneOf(spec, initial) {
  const control = choices("radio", spec, [initial ?? spec.options[0][0]]);
  return { ...control, value: control.state };
}

function someOf(spec, initial) {
  return choices("checkbox", spec, initial ?? []);
}

export const controls = { text, paragraph, lines, number, seconds, time, json, select, checkbox, oneOf, someOf };
