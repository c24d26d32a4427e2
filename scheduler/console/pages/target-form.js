// Creating and editing a target.

import { unchangedSince } from "../core/api.js";
import { go } from "../core/locations.js";
import { session } from "../core/session.js";
import { controls } from "../ui/controls.js";
import { ask, showSecret } from "../ui/dialog.js";
import { pairs } from "../ui/rows.js";
import { credentialFields, withCredentials } from "./target-credentials.js";

const KINDS = [
  ["http", "HTTP"],
  ["queue", "Kafka topic"],
  ["exec", "Command"],
];
const METHODS = ["POST", "PUT", "PATCH", "DELETE", "GET"].map((method) => [method, method]);
const BODIES = [
  ["envelope", "The envelope, with the payload in it"],
  ["payload", "Only the payload"],
];
const isHttp = (of) => of("kind") === "http";

function statuses(spec, initial) {
  const control = controls.lines({ ...spec, rows: 1 }, initial && [initial.join(", ")]);
  return { ...control, value: () => control.value().map((word) => (/^\d+$/.test(word) ? Number(word) : word)) };
}

function fields(target) {
  const storedHeaders = (target?.pending_endpoint ? target.pending_header_names : target?.header_names)?.join(", ");
  return [
    !target && { name: "name", label: "Name", required: true, wide: true },
    { name: "kind", label: "Kind", control: controls.oneOf, options: KINDS, wide: true },
    {
      name: "endpoint",
      label: "Endpoint",
      required: true,
      wide: true,
      code: true,
      placeholder: "https://example.com/hooks/duecourse",
      hint: "A URL, or a topic or command that the operator has granted. A new URL takes effect once it is verified.",
    },
    { name: "method", label: "Method", control: controls.select, options: METHODS, when: isHttp },
    {
      name: "body",
      label: "Body",
      control: controls.select,
      options: BODIES,
      when: (of) => of("kind") !== "exec",
    },
    {
      name: "content_type",
      label: "Content type",
      code: true,
      wide: true,
      when: isHttp,
      hint: "If empty, the one that fits the body.",
    },
    {
      name: "timeout_s",
      label: "Time-out",
      control: controls.seconds,
      wide: true,
      hint: "For one attempt. If empty, 10 s, or an hour for a command.",
    },
    storedHeaders && {
      name: "replace_headers",
      label: "Replace the stored headers",
      control: controls.checkbox,
      wide: true,
      when: isHttp,
      hint: `${storedHeaders}. They do not follow the URL to another scheme, host or port.`,
    },
    {
      name: "headers",
      label: "Headers",
      control: pairs,
      noun: "header",
      wide: true,
      when: (of) => isHttp(of) && (!storedHeaders || of("replace_headers") === "true"),
      hint: "Stored encrypted, and never shown again.",
    },
    ...credentialFields(target, isHttp),
    { name: "rate_per_s", label: "Most attempts a second", control: controls.number, placeholder: "No limit" },
    { name: "max_inflight", label: "Most attempts at once", control: controls.number, placeholder: "No limit" },
    {
      name: "retry_statuses",
      label: "Also retry these statuses",
      control: statuses,
      wide: true,
      when: isHttp,
      hint: "Such as 404, 409. It always retries 408, 425, 429 and 5xx.",
    },
    session.identity.operator && {
      name: "verified",
      label: "Vouch for this URL",
      control: controls.checkbox,
      wide: true,
      when: isHttp,
      hint: "It then needs no challenge. This is audited.",
    },
  ].filter(Boolean);
}

/** The URL and what is sent to it, as they will be once it is verified. */
function newestEndpoint(target) {
  const prefix = target.pending_endpoint ? "pending_" : "";
  return Object.fromEntries(["endpoint", "method", "body", "content_type"].map((name) => [name, target[prefix + name]]));
}

/** `target` is null for a new one. */
export function askForTarget(view, target) {
  ask({
    title: target ? `Edit ${target.name}` : "New target",
    fields: fields(target),
    values: target ? { ...target, ...newestEndpoint(target) } : {},
    confirm: target ? "Save target" : "Create target",
    async submit({ name = target.name, replace_headers: replace, headers, ...terms }) {
      const body = { ...terms, headers: replace || Object.keys(headers ?? {}).length ? headers : undefined };
      const saved = await view.api.at("targets", name).put(withCredentials(body), { headers: unchangedSince(target) });
      if (saved.secret) showTargetSecret(saved);
      go(view.href("targets", name));
      await view.refresh();
    },
  });
}

export function showTargetSecret({ name, secret }) {
  const text = "Your endpoint needs it to check signatures and to answer the verification challenge.";
  showSecret(`Signing secret of ${name}`, text, secret);
}
