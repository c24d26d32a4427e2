"""All of the scheduler's SQL, a module per table. The caller owns the transaction."""
