"""`duecourse topics`."""

import click

import relay.topics
from relay.acls import Principals
from scheduler.settings import Settings, load_settings


@click.group()
def topics() -> None:
    """Declare or check the Kafka topics and their ACLs."""


@topics.command()
@click.option("--with-platform-events", is_flag=True, help="Also create the platform's topic, for a local stack.")
@click.option("--enforce", is_flag=True, help="Also make the changes that can take access or records away.")
def apply(with_platform_events: bool, enforce: bool) -> None:
    """Create the topics, strengthen their settings and add their ACLs. Exits with 1 if drift remains."""
    settings = load_settings()
    report = relay.topics.apply(
        settings.kafka(), settings.topics(), declaration(settings), with_platform=with_platform_events, enforce=enforce
    )
    _show(report, settings)


@topics.command()
def check() -> None:
    """Report where the cluster differs from the declaration. Exits with 1 if it does."""
    settings = load_settings()
    _show(relay.topics.check(settings.kafka(), settings.topics(), declaration(settings)), settings)


def declaration(settings: Settings) -> relay.topics.Declaration:
    principals = Principals(
        producer=settings.kafka_producer_principal,
        readers=tuple(settings.kafka_reader_principals),
        streams=settings.kafka_streams_principal,
        group_prefix=settings.group_prefix,
        commands=settings.kafka_commands_principal or settings.kafka_streams_principal,
        command_writers=tuple(settings.kafka_command_writer_principals),
    )
    return relay.topics.Declaration(
        settings.kafka_partitions,
        settings.kafka_replication,
        settings.kafka_min_insync_replicas,
        principals,
        settings.kafka_unmanaged_settings,
    )


def _show(report: relay.topics.Report, settings: Settings) -> None:
    for label, lines in (("changed", report.changes), ("note", report.notes), ("drift", report.drift)):
        for line in lines:
            click.echo(f"{label}: {line}")
    if report.drift:
        raise click.exceptions.Exit(1)
    click.echo(f"{relay.topics.as_declared(settings.topics())}.")
