"""What every role needs to know about its Postgres server."""

from schemas.errors import headline

# Raises ReadOnlySqlTransaction on a server that takes no writes. Elsewhere it changes nothing and locks no row.
WRITE_PROBE = "DELETE FROM service_switch WHERE false"

_READ_ONLY_REFUSAL = "session is read-only"


def connection_failure(error: BaseException | None) -> str:
    """Return in one line why no connection was made. The driver's message has a line for each host that it tried."""
    if _READ_ONLY_REFUSAL in str(error):
        return "only a read-only server answers; promote it, or name the primary in DUECOURSE_DATABASE_URL"
    return headline(error)
