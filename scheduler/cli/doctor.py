"""`duecourse doctor`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from scheduler.cli.client import screen
from scheduler.cli.client.address import setting
from scheduler.cli.client.commands import ClientCommand
from scheduler.cli.client.exits import Denied, Exit
from scheduler.cli.client.screen import Item
from scheduler.cli.client.server_settings import server_settings
from scheduler.cli.client.session import Session
from scheduler.cli.health_checks import CHECKS, CheckResult, check_installation, check_overview
from schemas.errors import DuecourseError, Misconfigured

if TYPE_CHECKING:
    from scheduler.settings import Settings

API_TIMEOUT_S = 15
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}
_NOTHING_NAMED = (
    "there is nothing to check: set DUECOURSE_URL and DUECOURSE_TOKEN, or DUECOURSE_DATABASE_URL and "
    "DUECOURSE_KAFKA_BOOTSTRAP_SERVERS, or work in a folder where `duecourse dev` runs"
)


@click.command(cls=ClientCommand)
def doctor(session: Session) -> None:
    """Check the API, database, migrations, topics, leases, lag, clock, tzdata and shared settings.

    It uses the settings that it finds, and says which checks need more. It exits with 1 if a check fails.
    """
    results = []
    for result in _run_checks(Session(session.flags, API_TIMEOUT_S)):
        results.append(result)
        if not session.as_json:
            _print_result(result)
    healthy = all(result.status != "failed" for result in results)
    if session.as_json:
        screen.print_json({"ok": healthy, "checks": [result._asdict() for result in results]})
    if not healthy:
        raise click.exceptions.Exit(Exit.FAILURE)


def _run_checks(session: Session) -> Iterator[CheckResult]:
    asked_at = datetime.now(UTC)
    api, overview = _check_api(session)
    answered_at = datetime.now(UTC)
    settings = server_settings(session.flags)
    if settings is None and api.status == "skipped":
        raise Misconfigured(_NOTHING_NAMED)
    yield api
    database = list(_check_database(settings, overview))
    yield from database
    yield _check_topics(settings)
    through_api = overview is not None
    if settings and overview is None and all(result.status == "ok" for result in database):
        from scheduler.cli.server_checks import read_overview_directly

        asked_at = datetime.now(UTC)
        overview, answered_at = read_overview_directly(settings.commands_topic), datetime.now(UTC)
    if overview is None:
        for check in CHECKS:
            yield CheckResult(check, "skipped", "needs the API with the operator's token, or the database")
    else:
        yield from check_overview(overview, asked_at, answered_at)
        found = session.api.get("/v1/installation") if through_api else _read_installation()
        yield from check_installation(found)


def _read_installation() -> Item:
    from scheduler.cli.direct import with_resources
    from scheduler.operations.inspection import inspect_installation

    return with_resources(inspect_installation).model_dump()


def _check_api(session: Session) -> tuple[CheckResult, Item | None]:
    try:
        identity = session.api.get("/v1/whoami")
        overview = session.api.get("/v1/overview") if identity["operator"] else None
    except Misconfigured as error:
        if setting(session.flags, "url"):
            return CheckResult("api", "failed", str(error), "correct the setting"), None
        return CheckResult("api", "skipped", "DUECOURSE_URL is not set"), None
    except Denied as error:
        return CheckResult("api", "failed", str(error), "use the operator's token, which is the server's own"), None
    except DuecourseError as error:
        return CheckResult("api", "failed", str(error), "start `duecourse serve`, or read its log"), None
    return CheckResult("api", "ok", f"{session.api.address.url} answers {identity['actor']}"), overview


def _check_database(settings: "Settings | None", overview: Item | None) -> Iterator[CheckResult]:
    if settings and settings.database_url:
        from scheduler.cli.server_checks import check_database

        yield from check_database(settings)
    elif overview:
        yield CheckResult("database", "ok", "the API reads it")
        yield CheckResult("migrations", "ok", f"the API runs on schema {overview['schema_revision']}")
    else:
        for check in ("database", "migrations"):
            yield CheckResult(check, "skipped", "DUECOURSE_DATABASE_URL is not set")


def _check_topics(settings: "Settings | None") -> CheckResult:
    if not settings or not settings.kafka_bootstrap_servers:
        return CheckResult("topics", "skipped", "DUECOURSE_KAFKA_BOOTSTRAP_SERVERS is not set")
    from scheduler.cli.server_checks import check_topics

    return check_topics(settings)


def _print_result(result: CheckResult) -> None:
    status = click.style(f"{result.status:<8}", fg=_COLOURS[result.status])
    click.echo(f"{status} {result.check:<15} {screen.safe(result.detail)}")
    if result.remedy:
        screen.say(f"{'':<25}Remedy: {result.remedy}")
