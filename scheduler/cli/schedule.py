"""`duecourse schedule`."""

from typing import Any, get_args

import click

from scheduler.cli import backfill, history
from scheduler.cli.client import screen, views
from scheduler.cli.client.commands import (
    LABEL_FILTER,
    ClientGroup,
    dry_run_option,
    idempotency_option,
    paging,
    schedule_name,
    yes_option,
)
from scheduler.cli.client.definition_flags import (
    definition_options,
    fields_of,
    recurrence_of,
)
from scheduler.cli.client.message_flags import is_delivery_part, message_fields
from scheduler.cli.client.screen import Item
from scheduler.cli.client.session import Session
from scheduler.cli.files.times import to_future_instant, to_instant
from scheduler.cli.run import wait_for_end, wait_option
from schemas.errors import Conflict, PreconditionFailed
from schemas.schedule_fields import DEFAULTS, defaults_for
from schemas.vocabulary import ScheduleState

DEAD_LETTERS_COUNTED = 1000
_CATCHING_UP = {
    "latest": "only the latest runs, if it is within the catch-up horizon",
    "all": "all within the catch-up horizon run",
    "skip": "none runs",
}
INSTANTS_SHOWN = 5
RUNS_SHOWN = 5


@click.group(cls=ClientGroup)
def schedule() -> None:
    """Create, change, run and explain schedules."""


@schedule.command()
@click.argument("name")
@definition_options()
@dry_run_option
def create(session: Session, name: str, dry_run: bool, **flags: Any) -> None:
    """Create a schedule. A name that exists is refused.

    \b
      duecourse schedule create report --cron '0 9 * * MON-FRI' --zone Europe/Paris --target billing
      duecourse schedule create poll --every 5m --payload '{"feed": "news"}' --label team=data
    """
    recurrence = recurrence_of(flags)
    message = message_fields(flags, {})
    body = {"recurrence": recurrence, **message, **fields_of(flags, recurrence)}
    answer = session.create(f"schedule {name}", session.path("schedules", name), body, dry_run=dry_run or None)
    session.show(answer, _print_edit if dry_run else lambda saved: _print_saved("Created", saved))


@schedule.command("list")
@click.option("-q", "--search", "q", metavar="TEXT", help="The name or description contains this.")
@click.option("--state", type=click.Choice(get_args(ScheduleState)), help="By default, live and paused.")
@click.option("-l", "--label", type=LABEL_FILTER, multiple=True, help="Repeatable; all must match.")
@click.option("--target", metavar="NAME", help="Only those with this target.")
@paging(0)
def list_schedules(session: Session, **query: Any) -> None:
    """List schedules by name."""
    filtered = any(query[name] for name in ("q", "label", "state", "target"))
    empty = "No schedule matches." if filtered else "There are no schedules. Make one with `duecourse schedule create`."
    session.show_list(session.path("schedules"), views.SCHEDULE_COLUMNS, empty, recent=1, **query)


@schedule.command()
@schedule_name
def show(session: Session, name: str) -> None:
    """Show a schedule and its last runs."""
    path = session.path("schedules", name)
    session.show(session.api.get(path), views.print_schedule)
    if not session.as_json and (runs := session.api.get(f"{path}/runs", limit=RUNS_SHOWN)["items"]):
        screen.say()
        screen.print_table(runs, {title: pick for title, pick in views.RUN_COLUMNS.items() if title != "SCHEDULE"})


@schedule.command()
@schedule_name
@definition_options()
@click.option("--unset", multiple=True, metavar="FIELD", help="Restore a default, or drop labels.KEY. Repeatable.")
@click.option("--if-version", type=int, metavar="N", help="Only if the schedule is still at this version.")
@dry_run_option
def update(
    session: Session, name: str, unset: tuple[str, ...], if_version: int | None, dry_run: bool, **flags: Any
) -> None:
    """Change only what is named.

    --label adds to the labels, --calendar replaces the calendars, --header the headers, and rules all the rules.

    \b
      duecourse schedule update report --cron '0 8 * * MON-FRI' --dry-run
      duecourse schedule update report --unset labels.team --unset delivery.path
    """
    path = session.path("schedules", name)
    _, current, etag = session.api.send("GET", path)
    if if_version not in (None, current["version"]):
        raise Conflict(f"the schedule {name} is at version {current['version']}, not {if_version}")
    recurrence = recurrence_of(flags, current["recurrence"])
    rule = recurrence or current["recurrence"]
    message = message_fields(flags, current, unset)
    fields = message | fields_of(flags, rule, "UTC" if "zone" in unset else current["zone"])
    patch = _patch(current, fields, tuple(each for each in unset if not is_delivery_part(each)))
    if recurrence:
        patch["recurrence"] = recurrence
    if not patch:
        raise click.UsageError("name something to change, such as --cron or --unset FIELD")
    try:
        answer = session.api.send("PATCH", path, patch, query={"dry_run": dry_run or None}, headers={"If-Match": etag})
    except PreconditionFailed:
        raise Conflict(f"someone changed the schedule {name} just now; nothing was saved, so try again") from None
    verb = "Unchanged" if answer.body.get("version") == current["version"] else "Updated"
    session.show(answer.body, _print_edit if dry_run else lambda saved: _print_saved(verb, saved))


@schedule.command()
@schedule_name
@yes_option
def delete(session: Session, name: str, yes: bool) -> None:
    """Delete a schedule. Its history stays, but its dead letters can no longer be redriven."""
    path = session.path("schedules", name)
    current = session.api.get(path)
    if not current["delete_when_done"]:  # the runs of such a schedule can be redriven after it is gone
        page = session.read_pages(session.path("dead-letters"), DEAD_LETTERS_COUNTED, schedule=name)
        if count := sum(run["schedule_id"] == current["id"] for run in page["items"]):
            letters = ("at least " if page["next"] else "") + screen.counted(count, "dead letter")
            screen.note(f"Once {name} is deleted, {letters} can no longer be redriven.")
    session.delete(f"the schedule {name}", path, yes)


@schedule.command()
@schedule_name
@click.option("--reason", help="Why, for whoever looks later.")
@click.option("--until", metavar="TIME", help="When it ends by itself: a time, or a duration such as 2h.")
def pause(session: Session, name: str, reason: str | None, until: str | None) -> None:
    """Pause a schedule, and cancel its runs that still wait.

    A time without an offset is in the schedule's zone.
    """
    path, body = session.path("schedules", name), {"reason": reason}
    if until is not None:
        body["until"] = to_future_instant(until, session.api.get(path)["zone"])
    session.show(session.api.post(f"{path}/pause", body), _print_paused)


@schedule.command()
@schedule_name
@click.option("--catch-up", is_flag=True, help="Treat the pause as an outage, and queue the runs that it cancelled.")
def resume(session: Session, name: str, catch_up: bool) -> None:
    """Resume a schedule from now.

    With --catch-up, the instants of the pause follow the schedule's missed_policy and horizon.
    """
    session.show(session.api.post(session.path("schedules", name, "resume"), {"catch_up": catch_up}), _print_resumed)


@schedule.command("run")
@schedule_name
@click.option("--at", "--scheduled-at", "at", metavar="TIME", help="A past time to run for. By default, now.")
@wait_option
@idempotency_option
def run_now(session: Session, name: str, at: str | None, wait: bool, key: str | None) -> None:
    """Run a schedule now, even if it is paused."""
    path = session.path("schedules", name)
    body = {"scheduled_at": to_instant(at, session.api.get(path)["zone"], "--at", ages=True)} if at else {}
    run = session.api.post_once(f"{path}/run", body, key)
    if wait:
        wait_for_end(session, run)
    else:
        session.show(run, f"Started {name} for {run['scheduled_at']} as the run {run['id']}")


schedule.add_command(backfill.start, "backfill")
schedule.add_command(history.explain)
schedule.add_command(history.versions)
schedule.add_command(history.audit)


def _patch(current: Item, fields: dict[str, Any], unset: tuple[str, ...]) -> dict[str, Any]:
    dropped = {each.partition(".")[2] for each in unset if each.startswith(("labels.", "label."))}
    reset = {_field_named(each) for each in unset if not each.startswith(("labels.", "label."))}
    if both := (reset - {"labels"}) & fields.keys():
        raise click.UsageError(f"{min(both)} is both set and unset")
    patch = {field: None if field == "zone" else DEFAULTS[field] for field in reset} | fields
    if "catchup_horizon_s" in reset:
        patch["catchup_horizon_s"] = defaults_for({**current, **patch})["catchup_horizon_s"]
    if dropped or "labels" in fields:
        kept = {} if "labels" in reset else current["labels"]
        patch["labels"] = {key: text for key, text in kept.items() if key not in dropped} | fields.get("labels", {})
    return patch


def _field_named(text: str) -> str:
    """Return the field that has this name, or whose flag has it."""
    stem = text.replace("-", "_")
    for field in (stem, f"{stem}_s", f"{stem}s"):
        if field in DEFAULTS:
            return field
    raise click.BadParameter(f"{text!r} is not labels.KEY or one of {', '.join(DEFAULTS)}", param_hint="--unset")


def _next_run(saved: Item) -> str:
    if saved["state"] == "paused":
        return f"It is paused until {saved['pause']['until']}." if saved["pause"].get("until") else "It is paused."
    return f"Next run: {saved['next_run_at']}" if saved["next_run_at"] else "It has no run to come."


def _print_paused(paused: Item) -> None:
    end = f" until {until}" if (until := paused["pause"].get("until")) else ""
    text = f"Paused {paused['name']}{end}. Cancelled {screen.counted(paused['runs_cancelled'], 'waiting run')}."
    if paused["runs_in_flight"]:
        text += f" {screen.counted(paused['runs_in_flight'], 'run')} in flight will go on, but without retries."
    screen.say(text)


def _print_resumed(resumed: Item) -> None:
    name, missed = resumed["name"], resumed["instants_missed"]
    instants = ("at least " if resumed["truncated"] else "") + screen.counted(missed, "instant")
    backfill_command = (
        f"  duecourse schedule backfill {name} --from {resumed['paused_at']} --to {resumed['resumed_at']}"
    )
    screen.say(f"Resumed {name}. {_next_run(resumed)}")
    if not (missed or resumed["runs_requeued"] or resumed["runs_cancelled"]):
        screen.say("Nothing was missed or cancelled.")
    if missed and resumed["catch_up"]:
        policy = resumed["missed_policy"]
        screen.say(f"Missed {instants} in the pause. Under missed_policy={policy}, {_CATCHING_UP[policy]}.")
        if policy == "skip" or (policy == "latest" and missed > 1):
            screen.say("To run the rest:")
            screen.say(backfill_command)
    elif missed:
        screen.say(f"Passed over {instants} of the pause. To run what was passed over:")
        screen.say(backfill_command)
    if resumed["runs_requeued"]:
        screen.say(f"Queued {screen.counted(resumed['runs_requeued'], 'cancelled run')} again.")
    if resumed["runs_cancelled"]:
        cancelled = screen.counted(resumed["runs_cancelled"], "run")
        screen.say(f"Left {cancelled} cancelled. To deliver all that its pauses cancelled, and its dead letters:")
        screen.say(f"  duecourse dlq redrive --schedule {name} --include-paused")


def _print_saved(verb: str, saved: Item) -> None:
    screen.say(f"{verb} {saved['name']} (version {saved['version']}): {saved['summary']}")
    screen.say(_next_run(saved))
    views.print_warnings(saved)


def _print_edit(edit: Item) -> None:
    changes = f": {', '.join(edit['changed'])}" if edit["changed"] else ""
    screen.say(f"Dry run: the schedule would be {edit['outcome']}{changes}.")
    for sign, colour, instants in (("+", "green", edit["added"]), ("-", "red", edit["removed"])):
        for instant in instants[:INSTANTS_SHOWN]:
            screen.say(f"{sign} {instant}", colour)
        if len(instants) > INSTANTS_SHOWN:
            screen.say(f"{sign} and later ones", colour)
    if not edit["added"] and not edit["removed"] and (through := edit.get("compared_through")):
        screen.say(f"No instant changes through {through}. Later ones were only sampled.")
    views.print_warnings(edit)
