// The fields for a target's OAuth client and its TLS files. Stored ones are never shown: only kept, replaced or removed.

import { controls } from "../ui/controls.js";

export const CREDENTIALS = { oauth2: "OAuth 2.0", ca: "Private CA", client_cert: "Client certificate" };

const pem = { control: controls.paragraph, code: true, wide: true, rows: 3 };
const GROUPS = {
  auth: {
    label: "OAuth 2.0 client credentials",
    parts: ["oauth2"],
    constant: { type: "oauth2" },
    fields: [
      { name: "token_url", label: "Token URL", required: true, code: true, wide: true },
      { name: "client_id", label: "Client id", required: true },
      { name: "client_secret", label: "Client secret", required: true, type: "password" },
      { name: "scope", label: "Scope" },
      { name: "audience", label: "Audience", hint: "If the server wants one." },
    ],
  },
  tls: {
    label: "Private CA and client certificate",
    parts: ["ca", "client_cert"],
    fields: [
      { name: "ca", label: "Private CA", ...pem, hint: "PEM. It is trusted beside the system's CAs." },
      { name: "client_cert", label: "Client certificate", ...pem, hint: "PEM, with its intermediate certificates." },
      { name: "client_key", label: "Client key", ...pem, hint: "PEM, without a passphrase." },
    ],
  },
};
const IF_STORED = [
  ["keep", "Keep"],
  ["set", "Replace"],
  ["remove", "Remove"],
];
const IF_NONE = [
  ["keep", "None"],
  ["set", "Add"],
];

export function newestCredentials(target) {
  return (target?.pending_endpoint ? target.pending_credentials : target?.credentials) ?? [];
}

export function credentialFields(target, isHttp) {
  return Object.entries(GROUPS).flatMap(([group, { label, parts, fields }]) => {
    const stored = parts.some((part) => newestCredentials(target).includes(part));
    const hint = stored ? "They do not follow the URL to another scheme, host or port." : null;
    const options = stored ? IF_STORED : IF_NONE;
    const when = (of) => isHttp(of) && of(`${group}_edit`) === "set";
    return [
      { name: `${group}_edit`, label, control: controls.oneOf, options, hint, wide: true, when: isHttp },
      ...fields.map((field) => ({ ...field, name: `${group}.${field.name}`, when })),
    ];
  });
}

/** Returns the form's values with those of these fields gathered in `auth` and `tls`. */
export function withCredentials(values) {
  const body = Object.fromEntries(Object.entries(values).filter(([name]) => !/^(auth|tls)[._]/.test(name)));
  for (const [group, { constant, fields }] of Object.entries(GROUPS)) {
    const entered = Object.fromEntries(fields.map(({ name }) => [name, values[`${group}.${name}`]]));
    body[group] = { set: { ...constant, ...entered }, remove: null }[values[`${group}_edit`]];
  }
  return body;
}
