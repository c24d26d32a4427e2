// Whether the work of the tenant on the screen may run.

export const tenantStatus = {
  /** Why nothing runs, as the API names it, or null. */
  barred: null,
};
