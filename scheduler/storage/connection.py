"""A single blocking connection, for commands that run once."""

import psycopg

from schemas.errors import Misconfigured, Unavailable
from schemas.postgres import connection_failure

# A server that vanishes without closing its sockets is noticed within about ten seconds.
LIVENESS = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
# Of the hosts that the URL names, or of the addresses behind a name, take the one that accepts writes.
WRITABLE = {"target_session_attrs": "read-write"}
# A pool waits 5 s for a connection, which must leave time for the host after a dead one.
SEVERAL_HOSTS = {"connect_timeout": "3"}

_POOLER_PROBES = 4


def conninfo(database_url: str, application: str) -> str:
    try:
        given = psycopg.conninfo.conninfo_to_dict(database_url)
        defaults = LIVENESS | WRITABLE | (SEVERAL_HOSTS if "," in str(given.get("host")) else {})
        return psycopg.conninfo.make_conninfo(
            "", **(defaults | given | {"application_name": f"duecourse {application}"})
        )
    except psycopg.ProgrammingError:
        # The driver's message may quote the password.
        raise Misconfigured("DUECOURSE_DATABASE_URL is not a valid postgresql:// URL") from None


def with_host_first(info: str, host: str, port: int) -> dict[str, str]:
    """Return the parameters that make a connection try this one of its hosts first. Empty if there is no choice."""
    given = psycopg.conninfo.conninfo_to_dict(info)
    hosts, ports = (str(given.get(name, "")).split(",") for name in ("host", "port"))
    if len(hosts) == 1 or "hostaddr" in given:
        return {}
    places = zip(hosts, ports * len(hosts), strict=False)  # a single port is every host's
    ordered = sorted(places, key=lambda place: place not in ((host, str(port)), (host, "")))
    return {"host": ",".join(place[0] for place in ordered), "port": ",".join(place[1] for place in ordered)}


def connect(database_url: str, application: str) -> psycopg.Connection:
    """Open a connection that is a session of its own. Every role and command starts with one."""
    info = conninfo(database_url, application)
    try:
        _refuse_shared_sessions(info)
        return psycopg.connect(info, autocommit=True)
    except psycopg.OperationalError as error:
        raise unreachable(error) from None


def _refuse_shared_sessions(info: str) -> None:
    """Raise unless two connections each keep a server process to themselves.

    A pooler in transaction mode either lends its last-used process to both, or moves each from one to the next.
    """
    with psycopg.connect(info, autocommit=True) as first, psycopg.connect(info, autocommit=True) as second:
        probes = [first, first, second, second] * _POOLER_PROBES
        seen = {(conn, conn.execute("SELECT pg_backend_pid()", prepare=False).fetchone()) for conn in probes}
    if len(seen) != 2 or len({pid for _, pid in seen}) != 2:
        raise Misconfigured(
            "DUECOURSE_DATABASE_URL leads to a pooler in transaction or statement mode, which breaks LISTEN, session "
            "settings and locks; connect to Postgres directly, or set the pooler to session mode (pool_mode = session)"
        )


def unreachable(error: Exception) -> Unavailable:
    return Unavailable(f"cannot reach Postgres at DUECOURSE_DATABASE_URL: {connection_failure(error)}")
