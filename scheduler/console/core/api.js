// The one way out of the page: requests to the public API.

import { readAnswer, writeJson } from "./json.js";
import { withQuery } from "./locations.js";
import { session } from "./session.js";
import { noteServerTime } from "./time.js";

// Longer than the API lets itself take.
const ANSWER_WITHIN_MS = 100_000;

/** A refusal. `status` is 0 if the server did not answer, and `errors` lists the fields at fault. */
export class Problem extends Error {
  constructor(status, detail, errors = []) {
    super(detail);
    this.status = status;
    this.errors = errors;
  }
}

const etags = new WeakMap();

/** The header that makes a write fail if `answer` is no longer current. With no answer, if the name is taken. */
export function unchangedSince(answer) {
  return answer ? { "If-Match": etags.get(answer) } : { "If-None-Match": "*" };
}

/** The header under which a repeated request acts only once. */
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

async function request(method, path, { body, query, headers, token = session.token }) {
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
    throw new Problem(0, "The server does not answer. Check that Duecourse is running and that you are online.");
  }
  noteServerTime(response.headers.get("Date"));
  if (response.status === 204) return null;

  const answer = text && response.headers.get("Content-Type")?.includes("json") ? readAnswer(text) : null;
  if (response.status === 401 && token === session.token) session.end("Your token is no longer accepted.");
  if (!response.ok || !answer) {
    const detail = answer?.detail ?? `The server answered with status ${response.status}, and gave no reason.`;
    throw new Problem(response.status, detail, answer?.errors);
  }
  etags.set(answer, response.headers.get("ETag"));
  return answer;
}
