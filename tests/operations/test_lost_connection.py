import pytest

from scheduler.storage import schema
from schemas.errors import Unavailable


def test_a_connection_lost_during_the_schema_check_is_reported_as_an_outage(database_url, monkeypatch):
    monkeypatch.setattr(
        schema, "stored_revision", lambda conn: conn.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    )
    with pytest.raises(Unavailable, match="cannot reach Postgres"):
        schema.check_schema(database_url)
