// The one way out of the page: requests to the public API.

import { plainWords } from "./faults.js";
import { readAnswer, writeJson } from "./json.js";
import { withQuery } from "./locations.js";
import { session } from "./session.js";
import { noteServerTime } from "./time.js";
import { capitalised } from "./words.js";

// Longer than the API lets itself take.
const ANSWER_WITHIN_MS = 100_000;

// These are posted, but change nothing.
const ONLY_READS = /\/(preview|calendar-files|sign-in\/\w+|sign-out)$/;
// The server cannot tell whether it committed.
const DOUBTFUL_CAUSES = /(database_unavailable|internal_error|timed_out)$/;

/** A refusal. `status` is 0 if the server did not answer, and `errors` lists the fields at fault. */
export class Problem extends Error {
  /** The change may have been made all the same. */
  inDoubt = false;

  constructor(status, detail, errors = []) {
    super(detail);
    this.status = status;
    this.errors = errors;
  }
}

/** For `catch`: gives undefined in place of something that does not exist. */
export function unlessNotFound(problem) {
  if (problem.status !== 404) throw problem;
}

const etags = new WeakMap();
/** The `Idempotency-Key` of each change whose answer was lost, by its method and path. */
const lostAnswers = new Map();

/** From now on, a change is a new one and not a repeat. For when the user leaves a page or a dialog. */
export function forgetLostAnswers() {
  lostAnswers.clear();
}

/** The header that makes a write fail if `answer` is no longer current. With no answer, if the name is taken. */
export function unchangedSince(answer) {
  return answer ? { "If-Match": etags.get(answer) } : { "If-None-Match": "*" };
}

/** The header under which a repeated request acts only once. A change that names none gets one by itself. */
export function onlyOnce() {
  return { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
}

/** The operations at a path below /v1. It is relative, so the console also works behind a prefix. */
export function resource(...segments) {
  const path = ["v1", ...segments].map(encodeURIComponent).join("/");
  return {
    at: (...more) => resource(...segments, ...more),
    get: (query, options) => request("GET", path, { query, ...options }),
    post: (body = {}, options = {}) => request("POST", path, { body, ...options }),
    put: (body, options) => request("PUT", path, { body, ...options }),
    patch: (body, options) => request("PATCH", path, { body, ...options }),
    delete: (options = {}) => request("DELETE", path, options),
  };
}

function request(method, path, options) {
  const reads = method === "GET" || ONLY_READS.test(path) || options.query?.dry_run || options.body?.dry_run;
  return (reads ? exchange : change)(method, path, options);
}

/** After a lost answer, the same change is sent under the same key, so the server makes it only once. */
async function change(method, path, options) {
  const id = `${method} ${path}`;
  const repeated = lostAnswers.has(id);
  const key = lostAnswers.get(id) ?? onlyOnce();
  try {
    const headers = { ...key, ...options.headers };
    const answer = await exchange(method, path, { ...options, headers, changes: true });
    lostAnswers.delete(id);
    return answer;
  } catch (problem) {
    if (problem.unanswered) {
      lostAnswers.set(id, key);
      throw doubt(problem.status, `It may have gone through. ${problem.message} It is safe to send it again.`);
    }
    if (!repeated) throw problem;
    if (method === "DELETE" && problem.status === 404) return null;
    const keyWasUsed = problem.errors[0]?.field === "Idempotency-Key";
    if (keyWasUsed || problem.status === 412) lostAnswers.delete(id);
    if (keyWasUsed)
      throw doubt(409, "Your earlier try went through, with the values that it had then. These were not saved.");
    if (problem.status === 412)
      throw doubt(409, "This try changed nothing, probably because your earlier one went through. Go back and check.");
    throw problem;
  }
}

function doubt(status, detail) {
  return Object.assign(new Problem(status, detail), { inDoubt: true });
}

function unanswered(status, detail) {
  return Object.assign(new Problem(status, detail), { unanswered: true });
}

async function exchange(method, path, { body, query, headers, token = session.token, changes = false }) {
  let response, text;
  try {
    response = await fetch(withQuery(path, query), {
      method,
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json", ...headers },
      body: body && writeJson(body),
      cache: "no-store",
      signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
    });
    text = await response.text();
  } catch {
    throw unanswered(0, "The server does not answer. Check that Duecourse is running and that you are online.");
  }
  noteServerTime(response.headers.get("Date"));
  if (response.status === 204) return null;

  const answer = text && response.headers.get("Content-Type")?.includes("json") ? readAnswer(text) : null;
  if (token === session.token && (response.status === 401 || answer?.type?.endsWith(":no_access"))) {
    const known = answer?.detail && !answer.type?.endsWith(":token_unknown");
    session.refused(known ? `${capitalised(answer.detail)}.` : "Your token is no longer accepted.", changes);
  }
  if (!response.ok || !answer) {
    const detail = answer?.detail ?? `The server answered with status ${response.status}, and gave no reason.`;
    if (answer ? DOUBTFUL_CAUSES.test(answer.type) : response.ok || response.status >= 500)
      throw unanswered(response.status, `${capitalised(detail).replace(/\.$/, "")}.`);
    throw new Problem(response.status, plainWords(detail), answer?.errors);
  }
  etags.set(answer, response.headers.get("ETag"));
  return answer;
}
