// JSON without loss. JavaScript rounds large numbers and reorders numeric keys, so a payload is never parsed:
// it is cut out of an answer as text, indented as text and spliced into a request as text.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]|[^\s"{}[\]:,]+/g;
const DEPTH_STEP = new Map([
  ["{", 1],
  ["[", 1],
  ["}", -1],
  ["]", -1],
]);
// A schedule's own fields are at depth 1, or at depth 3 in a page of items. Labels lie between and below.
const DEFINITION_DEPTHS = [1, 3];
// The API stores no NUL, so no tenant's key can be mistaken for these.
const AS_TEXT = "\0text";
const AS_INTEGER = "\0integer";

/** JSON text that `writeJson` passes through as it is. */
export class JsonText {
  constructor(text) {
    this.text = text;
  }

  toString() {
    return this.text;
  }
}

/** An answer of the API, in which each `payload` is a JsonText and an integer beyond 2^53 is a BigInt. */
export function readAnswer(text) {
  const tokens = text.match(TOKEN);
  const kept = [];
  let depth = 0;
  for (let index = 0; index < tokens.length; index++) {
    const token = tokens[index];
    if (tokens[index - 1] === ":" && tokens[index - 2] === '"payload"' && DEFINITION_DEPTHS.includes(depth)) {
      const last = lastOfValue(tokens, index);
      kept.push(JSON.stringify({ [AS_TEXT]: tokens.slice(index, last + 1).join("") }));
      index = last;
    } else {
      depth += DEPTH_STEP.get(token) ?? 0;
      const large = /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token));
      kept.push(large ? JSON.stringify({ [AS_INTEGER]: token }) : token);
    }
  }
  return JSON.parse(kept.join(" "), unwrap);
}

function unwrap(_name, value) {
  if (value?.[AS_TEXT]) return new JsonText(value[AS_TEXT]);
  return value?.[AS_INTEGER] ? BigInt(value[AS_INTEGER]) : value;
}

function lastOfValue(tokens, first) {
  let depth = 0;
  for (let index = first; index < tokens.length; index++) {
    depth += DEPTH_STEP.get(tokens[index]) ?? 0;
    if (depth === 0) return index;
  }
  return tokens.length;
}

export function writeJson(value) {
  if (value instanceof JsonText) return value.text;
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(writeJson).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([name, member]) => `${JSON.stringify(name)}:${writeJson(member)}`).join(",")}}`;
}

/** The name and JSON text of each member of an object's text, which must be valid. */
export function membersOf(text) {
  const tokens = text.match(TOKEN);
  const members = [];
  for (let index = 1; index < tokens.length - 1;) {
    const last = lastOfValue(tokens, index + 2);
    members.push([JSON.parse(tokens[index]), new JsonText(tokens.slice(index + 2, last + 1).join(""))]);
    index = last + 2;
  }
  return members;
}

export function indent(text) {
  let result = "";
  let depth = 0;
  let previous = "";
  for (const token of text.match(TOKEN) ?? []) {
    const opened = DEPTH_STEP.get(previous) === 1;
    const closes = DEPTH_STEP.get(token) === -1;
    if (closes) depth--;
    if (previous === "," || opened !== closes) result += `\n${"  ".repeat(depth)}`;
    result += token === ":" ? ": " : token;
    if (DEPTH_STEP.get(token) === 1) depth++;
    previous = token;
  }
  return result;
}
