"""A schedule's definition as flags, for `create`, `update` and `preview`."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, get_args

import click

from scheduler.cli.client.commands import DURATION, PAIR, F, names_of, several
from scheduler.cli.client.message_flags import message_options
from scheduler.cli.files.times import iso_duration, to_instant, zone_of
from scheduler.recurrence.dialects import interval_of
from schemas.vocabulary import Completion, MissedPolicy, OnExcluded, OverlapPolicy

KINDS = ("cron", "rrule", "every", "at", "in")


def recurrence_options() -> Callable[[F], F]:
    return several(
        click.option(
            "--cron",
            multiple=True,
            metavar="EXPR",
            help="Such as '30 9 * * MON-FRI' or @daily. Repeat or mix the four kinds of rule to run on any of them.",
        ),
        click.option(
            "--dialect",
            metavar="NAME",
            help="Whose syntax --cron is in: unix, spring, ncrontab, quartz, aws, robfig or systemd.",
        ),
        click.option(
            "--rrule", multiple=True, metavar="RULE", help="Such as 'DTSTART:20270104T090000 RRULE:FREQ=WEEKLY'."
        ),
        click.option("--every", multiple=True, metavar="DURATION", help="Such as 5m, 1h30m or PT5M."),
        click.option("--anchor", metavar="TIME", help="Where --every, rate(...) or @every counts from."),
        click.option("--at", multiple=True, metavar="TIME", help="Once, such as 2027-06-01T09:00."),
        click.option("--in", "in", multiple=True, metavar="DURATION", help="Once, this long from now, such as 14d."),
        click.option("--zone", metavar="ZONE", help="An IANA time zone.  [default: the rule's own, or UTC]"),
        click.option("--starts-at", metavar="TIME", help="No run is earlier."),
        click.option("--ends-at", metavar="TIME", help="No run is later. A date includes its whole day."),
        click.option("--max-runs", type=int, metavar="N", help="Finish after this many runs."),
        click.option("--jitter", "jitter_s", type=DURATION, help="Delay each dispatch by up to this."),
        click.option(
            "--calendar",
            "calendars",
            multiple=True,
            metavar="NAME",
            shell_complete=names_of("calendars"),
            help="An exclusion calendar. Repeatable.",
        ),
        click.option("--on-excluded", type=click.Choice(get_args(OnExcluded)), help="Where an excluded instant moves."),
        click.option("--offset-days", type=int, metavar="N", help="Working days to count from there. May be negative."),
    )


def definition_options() -> Callable[[F], F]:
    return several(
        recurrence_options(),
        click.option("--target", metavar="NAME", shell_complete=names_of("targets"), help="With none, a Kafka event."),
        message_options(),
        click.option("--description", help="For people."),
        click.option("-l", "--label", "labels", type=PAIR, multiple=True, help="Repeatable."),
        click.option("--late-after", "late_after_s", type=DURATION, help="An instant decided later is missed."),
        click.option("--missed-policy", type=click.Choice(get_args(MissedPolicy)), help="Which missed instants run."),
        click.option(
            "--catchup-horizon",
            "catchup_horizon_s",
            type=DURATION,
            help="Older missed instants never run.  [default: 30d under latest, otherwise 1d]",
        ),
        click.option("--overlap-policy", type=click.Choice(get_args(OverlapPolicy)), help="While a run is open."),
        click.option("--completion", type=click.Choice(get_args(Completion)), help="What ends a run."),
        click.option("--deadline", "deadline_s", type=DURATION, help="Fail and alert if no success comes by then."),
        click.option("--work-timeout", "work_timeout_s", type=DURATION, help="Silence after which a run is unknown."),
        click.option("--attempt-budget", type=int, metavar="N", help="Attempts per run."),
        click.option("--backoff", "backoff_s", type=DURATION, help="The wait before the first retry."),
        click.option("--disable-after-failures", type=int, metavar="N", help="Pause after N failed runs in a row,"),
        click.option("--disable-after", "disable_after_s", type=DURATION, help="if they span at least this long."),
        click.option("--no-breaker", is_flag=True, help="Never pause because of failures."),
        click.option("--delete-when-done/--keep-when-done", default=None, help="After its last run."),
    )


def recurrence_of(flags: dict[str, Any], current: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Remove the recurrence's flags from `flags`, and return the recurrence. Several rules become an `any`.

    With no rule among the flags, `--anchor` and `--dialect` change the `current` one. An empty result means no change.
    """
    rules = [
        {kind: iso_duration(text) if kind in ("every", "in") else text}
        for kind in KINDS
        for text in flags.pop(kind) or ()
    ]
    anchor, dialect = flags.pop("anchor"), flags.pop("dialect")
    if rules:
        recurrence: dict[str, Any] = rules[0] if len(rules) == 1 else {"any": rules}
        if dialect is None and current and any("cron" in rule for rule in rules):
            dialect = _dialect_in_use(current)
    elif current is None:
        raise click.UsageError("say when it runs, with --cron, --rrule, --every, --at or --in")
    elif anchor is None and dialect is None:
        return {}
    else:
        recurrence = deepcopy(dict(current))
    # Where no rule takes one of these, it is left for the server to refuse.
    members = recurrence.get("any") or ()
    if dialect is not None:
        for rule in [each for each in members if "cron" in each] or [recurrence]:
            rule["dialect"] = dialect
    if anchor is not None:
        for rule in [each for each in members if interval_of(each)] or [recurrence]:
            rule["anchor"] = anchor
    return recurrence


def _dialect_in_use(recurrence: Mapping[str, Any]) -> str | None:
    """Return the dialect of a schedule's crons, which a new --cron keeps."""
    dialects = {rule.get("dialect") for rule in recurrence.get("any") or [recurrence] if rule.get("cron")}
    if len(dialects) > 1:
        raise click.UsageError("the schedule has crons in several dialects, so --cron needs --dialect")
    return dialects.pop() if dialects else None


def fields_of(flags: Mapping[str, Any], recurrence: Mapping[str, Any], zone: str = "UTC") -> dict[str, Any]:
    """Return the fields that the other flags set. Times are in `zone`, unless a flag or the recurrence names one."""
    fields = {name: value for name, value in flags.items() if value is not None and value != ()}
    if fields.pop("no_breaker", False):
        if fields.keys() & {"disable_after_failures", "disable_after_s"}:
            raise click.UsageError("--no-breaker does not go with --disable-after or --disable-after-failures")
        fields["disable_after_failures"] = None
    for bound in fields.keys() & {"starts_at", "ends_at"}:
        local = zone_of({"recurrence": recurrence, **fields}, zone)
        fields[bound] = to_instant(fields[bound], local, bound, end=bound == "ends_at")
    if "labels" in fields:
        fields["labels"] = dict(fields["labels"])
    return fields
