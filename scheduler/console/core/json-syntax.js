// Finding the place of a mistake in JSON text. Browsers often name none.

const TOKEN = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"|[{}[\]:,]|[^ \t\r\n{}[\]:,]+/g;
const CLOSER = { "{": "}", "[": "]" };

/** The line, column and cause of the first mistake in a text that `JSON.parse` has refused. */
export function syntaxFault(text) {
  const closers = [];
  let expected = "a value";
  let previous;
  for (const found of text.matchAll(TOKEN)) {
    const [token] = found;
    const closer = closers.at(-1);
    if (token === closer && previous[0] === ",") return placed(text, previous.index, `remove the comma before ${token}`);
    if (token === closer && (expected === "a comma" || CLOSER[previous[0]] === closer)) {
      closers.pop();
      expected = "a comma";
    } else if (expected === "a value" && (token === "{" || token === "[")) {
      closers.push(CLOSER[token]);
      expected = token === "{" ? "a name in double quotes" : "a value";
    } else {
      const next = following(expected, token, closer);
      if (!next) return placed(text, found.index, `expected ${wording(expected, closer)}`);
      expected = next;
    }
    previous = found;
  }
  return placed(text, text.trimEnd().length, `it ends before ${closers.at(-1) ?? expected}`);
}

/** What is expected after a token that is no bracket, or false if it does not belong here. */
function following(expected, token, closer) {
  if (expected === "a colon") return token === ":" && "a value";
  if (expected === "a comma") return token === "," && closer && (closer === "}" ? "a name in double quotes" : "a value");
  if (expected === "a value") return isScalar(token) && "a comma";
  return token.startsWith('"') && isScalar(token) && "a colon";
}

function wording(expected, closer) {
  if (expected !== "a comma") return expected;
  return closer ? `a comma or ${closer}` : "nothing more";
}

function isScalar(token) {
  try {
    JSON.parse(token);
    return true;
  } catch {
    return false;
  }
}

function placed(text, index, cause) {
  const lines = text.slice(0, index).split("\n");
  return `line ${lines.length}, column ${lines.at(-1).length + 1}: ${cause}`;
}
