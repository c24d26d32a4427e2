"""One process that runs any set of roles."""
