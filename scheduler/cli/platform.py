"""`duecourse platform`: sending the platform's events by hand, and reading them again."""

import json
import uuid
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from scheduler.cli.direct import with_resources
from schemas.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from scheduler.operations.transactions import Resources
    from schemas.kafka import KafkaConnection

SEND_TIMEOUT_MS = 10_000
_STATUS_OPTIONS = {"--reason", "--admin-email"}
OPTIONS_OF_KIND = {
    "provisioned": _STATUS_OPTIONS,
    "activated": _STATUS_OPTIONS,
    "suspended": _STATUS_OPTIONS,
    "deleted": _STATUS_OPTIONS,
    "entitlements": {"--version", "--enabled/--disabled", "--limit"},
    "verdict": {"--version", "--reason", "VERDICT"},
}


@click.group()
def platform() -> None:
    """Send or replay the platform's tenant events."""


@platform.command()
@click.argument("kind", metavar="TYPE")
@click.argument("tenant")
@click.argument("verdict", required=False, type=click.Choice(["ok", "exceeded"]))
@click.option("--reason", help="Why, for a status or a verdict.")
@click.option("--admin-email", "admin_emails", multiple=True, help="An administrator's address. Repeat it for more.")
@click.option("--version", type=int, help="The entitlement version, for entitlements or a verdict.")
@click.option("--enabled/--disabled", default=None, help="Whether the tenant may run schedules.  [default: enabled]")
@click.option("--limit", "limits", multiple=True, metavar="NAME=N", help="Such as quota_triggers=5; null lifts it.")
@click.option("--occurred-at", metavar="TIME", help="An RFC 3339 time.  [default: now]")
@click.option("--dry-run", is_flag=True, help="Print the event and send nothing.")
def emit(
    kind: str,
    tenant: str,
    verdict: str | None,
    reason: str | None,
    admin_emails: tuple[str, ...],
    version: int | None,
    enabled: bool | None,
    limits: tuple[str, ...],
    occurred_at: str | None,
    dry_run: bool,
) -> None:
    """Publish one event, as the platform would, and print it.

    TYPE is provisioned, activated, suspended, deleted, entitlements or verdict, or a full type name.

    \b
      duecourse platform emit provisioned acme --admin-email ops@acme.example
      duecourse platform emit suspended acme --reason "unpaid invoice"
      duecourse platform emit entitlements acme --version 2 --limit quota_triggers=5
      duecourse platform emit verdict acme --version 2 exceeded
    """
    from scheduler.settings import load_settings

    settings = load_settings()
    types = settings.platform_types()
    kind = types.kinds().get(kind, kind)
    if kind not in OPTIONS_OF_KIND:
        raise click.BadParameter(f"use one of {', '.join([*OPTIONS_OF_KIND, *types.kinds()])}", param_hint="TYPE")
    given = {
        "--version": ("entitlement_version", version),
        "--enabled/--disabled": ("enabled", True if enabled is None and kind == "entitlements" else enabled),
        "--limit": ("limits", _parse_limits(limits) or None),
        "VERDICT": ("verdict", verdict),
        "--reason": ("reason", reason),
        "--admin-email": ("admin_emails", list(admin_emails) or None),
    }
    event = {
        "id": str(uuid.uuid4()),
        "type": getattr(types, kind),
        "version": 1,
        "source": "duecourse-cli",
        "tenant_id": tenant,
        "occurred_at": occurred_at or datetime.now(UTC).isoformat().replace("+00:00", "Z"),
        "data": _data(kind, given),
    }
    value = json.dumps(event)
    _refuse_unreadable(value, types.kinds())
    if not dry_run:
        _send(settings.kafka(), settings.platform_topic, tenant, value)
    click.echo(value)


@platform.command()
def replay() -> None:
    """Rewind both consumer groups to the start of the topic. Stop the streams role first."""
    from scheduler.settings import load_settings
    from streams.replay import rewind

    settings = load_settings()
    count = rewind(settings.kafka(), settings.platform_topic, settings.group_prefix)
    click.echo(f"Rewound both groups. Start the streams role to read {count} offsets of {settings.platform_topic}.")


@platform.command()
def acknowledge() -> None:
    """End the alarm about platform events that expired unread. Repair the tenants' status and entitlements first."""
    from scheduler.storage import expired_events

    async def clear(resources: "Resources") -> int:
        async with resources.database.connection() as conn:
            return await expired_events.acknowledge(conn)

    click.echo(f"Acknowledged {with_resources(clear):,} expired platform events.")


def _parse_limits(limits: tuple[str, ...]) -> dict[str, int | None]:
    from schemas.platform_events import Limits

    parsed = {}
    for limit in limits:
        name, _, number = limit.partition("=")
        if name not in Limits.model_fields:
            raise click.BadParameter(f"{name!r} is not one of {', '.join(Limits.model_fields)}", param_hint="--limit")
        try:
            parsed[name] = None if number == "null" else int(number)
        except ValueError:
            raise click.BadParameter(f"write {name}=N with a whole number, or null", param_hint="--limit") from None
    return parsed


def _data(kind: str, given: dict[str, tuple[str, Any]]) -> dict[str, Any]:
    """Return the event's `data`. `given` has each option's field and value."""
    for option, (_, value) in given.items():
        if value is not None and option not in OPTIONS_OF_KIND[kind]:
            raise click.UsageError(f"{option} does not go with {kind}")
        if value is None and option in OPTIONS_OF_KIND[kind] & {"--version", "VERDICT"}:
            raise click.UsageError(f"{kind} needs {'ok or exceeded' if option == 'VERDICT' else option}")
    return {field: value for field, value in given.values() if value is not None}


def _refuse_unreadable(value: str, kinds: dict[str, Any]) -> None:
    from streams.groups import consumer_groups
    from streams.offsets import Record
    from streams.parsing import Rejected, parse_record

    for group in consumer_groups("any"):
        parsed = parse_record(Record(0, None, value.encode()), group, kinds, datetime.now(UTC))
        if isinstance(parsed, Rejected):
            raise InvalidInput("the event would be rejected", parsed.reason)


def _send(kafka: "KafkaConnection", topic: str, key: str, value: str) -> None:
    import asyncio

    from confluent_kafka import KafkaError, KafkaException, Producer

    from streams.cluster import Cluster

    # This names a missing topic or wrong credentials, where the producer would only time out.
    asyncio.run(Cluster(kafka).describe(topic))
    config: dict[str, Any] = {"partitioner": "murmur2_random", "message.timeout.ms": SEND_TIMEOUT_MS, "log_level": 0}
    producer = Producer(kafka.librdkafka() | config)
    reports: list[KafkaError | None] = []
    try:
        producer.produce(topic, value.encode(), key.encode(), on_delivery=lambda error, _: reports.append(error))
    except KafkaException as error:
        reports.append(error.args[0])
    producer.flush()
    if reports[0] is not None:
        raise Unavailable(f"Kafka did not take the event for {topic}: {reports[0].str()}")
