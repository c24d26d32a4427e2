"""Wire models, table definitions and the contracts generated from them. No I/O."""
