// The certified oidc-provider package on loopback. Its own pages for development take any password.

import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const { port, keys, clients, accountsFile } = JSON.parse(process.argv[2]);
const accounts = () => JSON.parse(readFileSync(accountsFile, "utf8"));

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys },
  clients,
  cookies: { keys: ["only for tests"] },
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["name", "groups"] },
  issueRefreshToken: (_context, client) => client.grantTypeAllowed("refresh_token"),
  rotateRefreshToken: true,
  findAccount: (_context, sub) => accounts()[sub] && { accountId: sub, claims: () => ({ sub, ...accounts()[sub] }) },
});

// Its pages would load a font from another host.
provider.use(async (context, next) => {
  await next();
  if (context.type === "text/html") context.set("Content-Security-Policy", "default-src 'self'");
});

createServer(provider.callback()).listen(port, "127.0.0.1");
