// Who is signed in. The token lives in sessionStorage, so it ends with the tab.

const TOKEN = "duecourse.token";
const TENANT = "duecourse.tenant";

export const session = {
  /** The answer of /v1/whoami, or null. */
  identity: null,

  get token() {
    return sessionStorage.getItem(TOKEN);
  },

  get isPerson() {
    return this.identity.actor.startsWith("user:");
  },

  /** In the current tenant. */
  get canWrite() {
    return this.identity.operator || this.identity.tenants[this.tenant] === "write";
  },

  /** The only tenant that the token sees, or else the one that was last looked at. */
  get tenant() {
    const picked = sessionStorage.getItem(TENANT);
    return this.identity.tenant ?? (this.maySee(picked) ? picked : null);
  },

  maySee(tenant) {
    return this.identity.operator || Object.hasOwn(this.identity.tenants, tenant);
  },

  pickTenant(tenant) {
    if (tenant) sessionStorage.setItem(TENANT, tenant);
    else sessionStorage.removeItem(TENANT);
  },

  begin(token, identity) {
    sessionStorage.setItem(TOKEN, token);
    this.identity = identity;
  },

  /** The API no longer accepts the token. `onChange` says that the user was trying to change something. */
  refused(reason, onChange) {
    dispatchEvent(new CustomEvent("tokenrefused", { detail: { reason, onChange } }));
  },

  end(reason) {
    sessionStorage.removeItem(TOKEN);
    sessionStorage.removeItem(TENANT);
    this.identity = null;
    dispatchEvent(new CustomEvent("signedout", { detail: reason }));
  },
};
