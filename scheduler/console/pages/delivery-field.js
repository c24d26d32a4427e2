// A schedule's `delivery`: how its path, key and headers are edited and shown.

import { h } from "../core/dom.js";
import { controls, Unreadable } from "../ui/controls.js";
import { Form } from "../ui/form.js";
import { rows } from "../ui/rows.js";

const FORMS = [
  ["text", "Text"],
  ["base64", "Base64"],
];
const HEADER_COLUMNS = [
  { name: "name", label: "Name", required: true },
  { name: "text", label: "Value", verbatim: true },
  { name: "form", label: "Given as", control: controls.select, options: [...FORMS, ["null", "Null"]] },
];
const PARTS = [
  {
    name: "path",
    label: "Path",
    code: true,
    wide: true,
    placeholder: "/customers/7",
    hint: "For an HTTP target. It is appended to the URL, and may have a query.",
  },
  { name: "key", label: "Record key", code: true, verbatim: true, hint: "For a Kafka topic. It chooses the partition." },
  { name: "keyForm", label: "Key given as", control: controls.select, options: FORMS },
  { name: "headers", label: "Headers", control: rows, columns: HEADER_COLUMNS, noun: "header", wide: true },
];

/** A control whose value is a whole `delivery`. */
export function delivery(_spec, initial) {
  const key = typedAs(initial?.key ?? "");
  const headers = headersOf(initial).map(({ name, value }) => ({ name, ...typedAs(value) }));
  const form = new Form(PARTS, { path: initial?.path, key: key.text, keyForm: key.form, headers });

  function value() {
    const parts = readParts(form);
    const listed = parts.headers.map((header) => ({ name: header.name, value: valueOf(header) }));
    const keepsKey = !form.touched().some((name) => name.startsWith("key"));
    const entered = parts.key ? valueOf({ text: parts.key, form: parts.keyForm }) : null;
    return { path: parts.path, key: keepsKey ? initial?.key : entered, headers: inSameShape(listed, initial?.headers) };
  }

  return { element: h("div.fields", form.elements()), state: () => form.state(), value };
}

export function describeDelivery(given) {
  const lines = headersOf(given).map(({ name, value }) => `header ${name}: ${shown(value)}`);
  if (given.key !== undefined) lines.unshift(`key ${shown(given.key)}`);
  if (given.path) lines.unshift(`path ${given.path}`);
  return lines.join("\n");
}

function readParts(form) {
  try {
    return form.read();
  } catch (problem) {
    throw new Unreadable(`is incomplete: ${problem.message}`);
  }
}

function headersOf(given) {
  const headers = given?.headers ?? [];
  return Array.isArray(headers) ? headers : Object.entries(headers).map(([name, value]) => ({ name, value }));
}

/** The headers as an object, unless they were stored as a list or a name repeats. */
function inSameShape(listed, stored) {
  const repeats = new Set(listed.map(({ name }) => name)).size < listed.length;
  return repeats || Array.isArray(stored) ? listed : Object.fromEntries(listed.map(({ name, value }) => [name, value]));
}

function typedAs(value) {
  if (value === null) return { text: "", form: "null" };
  return typeof value === "string" ? { text: value, form: "text" } : { text: value.base64, form: "base64" };
}

function valueOf({ text, form }) {
  if (form === "null") return null;
  return form === "base64" ? { base64: text } : text;
}

function shown(value) {
  return value?.base64 === undefined ? JSON.stringify(value) : `base64 ${value.base64}`;
}
