"""A single blocking connection, for commands that run once."""

import psycopg

from schemas.errors import Misconfigured, Unavailable, headline

# A server that vanishes without closing its sockets is noticed within about ten seconds.
LIVENESS = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}


def conninfo(database_url: str, application: str) -> str:
    try:
        given = psycopg.conninfo.conninfo_to_dict(database_url)
        return psycopg.conninfo.make_conninfo(
            "", **(LIVENESS | given | {"application_name": f"duecourse {application}"})
        )
    except psycopg.ProgrammingError:
        # The driver's message may quote the password.
        raise Misconfigured("DUECOURSE_DATABASE_URL is not a valid postgresql:// URL") from None


def connect(database_url: str, application: str) -> psycopg.Connection:
    try:
        return psycopg.connect(conninfo(database_url, application), autocommit=True)
    except psycopg.OperationalError as error:
        raise unreachable(error) from None


def unreachable(error: Exception) -> Unavailable:
    return Unavailable(f"cannot reach Postgres at DUECOURSE_DATABASE_URL: {headline(error)}")
