// Who is signed in. The token lives in sessionStorage, so it ends with the tab.

const TOKEN = "duecourse.token";
const TENANT = "duecourse.tenant";

export const session = {
  /** The answer of /v1/whoami, or null. */
  identity: null,

  get token() {
    return sessionStorage.getItem(TOKEN);
  },

  get canWrite() {
    return this.identity.scope === "write";
  },

  /** A key's own tenant, or the one that the operator last looked at. */
  get tenant() {
    return this.identity.tenant ?? sessionStorage.getItem(TENANT);
  },

  pickTenant(tenant) {
    if (tenant) sessionStorage.setItem(TENANT, tenant);
    else sessionStorage.removeItem(TENANT);
  },

  begin(token, identity) {
    sessionStorage.setItem(TOKEN, token);
    this.identity = identity;
  },

  end(reason) {
    sessionStorage.removeItem(TOKEN);
    sessionStorage.removeItem(TENANT);
    this.identity = null;
    dispatchEvent(new CustomEvent("signedout", { detail: reason }));
  },
};
