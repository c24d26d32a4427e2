"""Telling large values from small ones without reading them."""

SMALL_BYTES = 2000


def is_large(*columns: str) -> str:
    """Return an SQL condition that holds if one of the columns is stored compressed or takes over `SMALL_BYTES`."""
    tests = (f"pg_column_compression({each}) IS NOT NULL OR pg_column_size({each}) > {SMALL_BYTES}" for each in columns)
    return f"(({' OR '.join(tests)}) IS TRUE)"
