"""The checks of `duecourse doctor` that connect to Postgres and Kafka."""

from collections.abc import Iterator
from typing import Any

import relay.topics
from scheduler.cli.direct import with_resources
from scheduler.cli.health_checks import CheckResult
from scheduler.cli.topics import declaration
from scheduler.operations.overview import read_overview
from scheduler.operations.transactions import Resources
from scheduler.settings import Settings
from scheduler.storage import schema
from scheduler.storage.connection import connect
from schemas.errors import DuecourseError, Unavailable


def check_database(settings: Settings) -> Iterator[CheckResult]:
    try:
        with connect(settings.dsn(), "doctor") as connection:
            version, stored = connection.info.server_version, schema.stored_revision(connection)
    except DuecourseError as error:
        start = "start Postgres, or " if isinstance(error, Unavailable) else ""
        yield CheckResult("database", "failed", str(error), f"{start}correct DUECOURSE_DATABASE_URL")
        yield CheckResult("migrations", "skipped", "the database cannot be used")
        return
    if version < schema.MINIMUM_SERVER:
        yield CheckResult("database", "failed", f"Postgres {version // 10000} is too old", "upgrade to 15 or later")
    else:
        yield CheckResult("database", "ok", f"Postgres {version // 10000} answers")
    known = schema.known_revisions()
    if stored == known[0]:
        yield CheckResult("migrations", "ok", f"at schema {stored}")
    elif stored is None or stored in known:
        detail = f"at schema {stored}, not {known[0]}" if stored else "the database has no schema yet"
        yield CheckResult("migrations", "failed", detail, "run `duecourse migrate`")
    else:
        remedy = "upgrade Duecourse to the release that migrated it"
        yield CheckResult("migrations", "failed", f"at schema {stored}, which this release does not know", remedy)


def check_topics(settings: Settings) -> CheckResult:
    try:
        report = relay.topics.check(settings.kafka(), settings.topics(), declaration(settings))
    except DuecourseError as error:
        return CheckResult("topics", "failed", str(error), "start Kafka, or correct the DUECOURSE_KAFKA_ settings")
    if report.drift:
        return CheckResult("topics", "failed", "; ".join(report.drift), "run `duecourse topics apply`")
    return CheckResult("topics", "ok", relay.topics.as_declared(settings.topics()))


def read_overview_directly(commands_topic: str | None) -> dict[str, Any]:
    """Read the overview from the database, for when the API cannot give it."""

    async def read(resources: Resources) -> dict[str, Any]:
        async with resources.database.connection() as conn:
            return (await read_overview(conn, await resources.clock.now(conn), commands_topic)).model_dump()

    return with_resources(read)
