"""`duecourse events`."""

import re
from contextlib import closing
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

import click

from scheduler.cli.client import screen
from scheduler.cli.client.address import setting
from scheduler.cli.client.commands import ClientGroup, paging
from scheduler.cli.client.screen import Columns, Item
from scheduler.cli.client.server_settings import server_settings
from scheduler.cli.client.session import Session
from schemas.errors import Misconfigured
from schemas.json_text import MalformedJson, load_json

_DETAILS = ("scheduled_at", "cause", "http_status", "error", "actor", "reason", "run_id")
_REJECTED_COLUMNS: Columns = {
    "AT": "rejected_at",
    "GROUP": "consumer_group",
    "RECORD": lambda record: f"{record['topic']}/{record['partition']}@{record['offset']}",
    "REASON": "reason",
    "VALUE": lambda record: screen.abridged(record["value"] or "-", 80),
}


@click.group(cls=ClientGroup)
def events() -> None:
    """Follow the events on Kafka, and list the platform's events that were rejected."""


@events.command()
@click.option("--type", "types", multiple=True, help="Such as schedule.run.failed, run.failed or 'run.*'. Repeatable.")
@click.option("--schedule", metavar="NAME", help="Only this schedule's events.")
@click.option("--from-start", "--from-beginning", is_flag=True, help="Begin at the oldest event, not now.")
@click.option("--follow/--no-follow", default=True, help="Whether to wait for new events.  [default: follow]")
@click.option("-n", "--limit", type=click.IntRange(1), metavar="N", help="Stop after this many.")
@click.option("--dlq", is_flag=True, help="Read the dead-letter topic instead.")
def tail(
    session: Session,
    types: tuple[str, ...],
    schedule: str | None,
    from_start: bool,
    follow: bool,
    limit: int | None,
    dlq: bool,
) -> None:
    """Print events as they arrive, until Ctrl-C.

    It reads Kafka with the DUECOURSE_KAFKA_ settings, and commits nothing. Without a tenant it shows all of them.
    With --json each line is one whole event.
    """
    from scheduler.cli.topic_reading import read_topic

    patterns = _patterns(types)
    settings = server_settings(session.flags)
    if settings is None:
        raise Misconfigured("set DUECOURSE_KAFKA_BOOTSTRAP_SERVERS, or work in a folder where `duecourse dev` runs")
    topic = settings.dlq_topic if dlq else settings.events_topic
    tenant = setting(session.flags, "tenant")

    def wanted(event: Item) -> bool:
        if tenant not in (None, event["tenant_id"]) or schedule not in (None, event["data"].get("schedule_name")):
            return False
        return any(fnmatchcase(event["type"], pattern) for pattern in patterns)

    with closing(read_topic(settings.kafka(), topic, from_start=from_start or not follow, follow=follow)) as values:
        for event in islice(filter(wanted, filter(None, map(_envelope, values))), limit):
            if session.as_json:
                screen.print_json(event, indent=False)
            else:
                screen.say(_line(event))


@events.command()
@paging(50)
def rejected(session: Session, **query: Any) -> None:
    """List the platform's events that could not be read."""
    session.show_list("/v1/rejected-events", _REJECTED_COLUMNS, "No platform event was rejected.", **query)


def _patterns(types: tuple[str, ...]) -> list[str]:
    """Return the patterns of `--type`. Refuse one that matches no type, because it would only show nothing."""
    from schemas.events import EventType

    patterns = [re.sub(r"^(schedule\.)?", "schedule.", each) for each in types or ["*"]]
    for pattern in patterns:
        if not any(fnmatchcase(known, pattern) for known in EventType):
            raise click.BadParameter(f"{pattern!r} matches none of {', '.join(EventType)}", param_hint="--type")
    return patterns


def _envelope(value: bytes) -> Item | None:
    try:
        event = load_json(value)
        if isinstance(event["type"], str) and isinstance(event["data"], dict) and "tenant_id" in event:
            return dict(event)
    except (MalformedJson, TypeError, KeyError):
        pass
    screen.note("warning: passed over a record that is not one of our events")
    return None


def _line(event: Item) -> str:
    data = event["data"]
    details = " ".join(f"{field}={data[field]}" for field in _DETAILS if data.get(field) is not None)
    subject = f"{event['tenant_id']}/{data.get('schedule_name')}"
    return f"{event.get('occurred_at')}  {event['type']:<22}  {subject}  {details}".rstrip()
