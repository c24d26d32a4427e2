"""Printing the answer to an apply. No value of a field that may be secret is shown."""

from collections import Counter
from collections.abc import Iterator, Mapping

from scheduler.cli.client import screen, views
from scheduler.cli.client.screen import Item
from scheduler.cli.files.times import zone_of
from schemas.schedule_fields import DEFAULTS, defaults_for

_MARKS = {"created": ("+", "green"), "updated": ("~", "yellow"), "deleted": ("-", "red")}
_OUTCOMES = (*_MARKS, "unchanged")


def print_difference(result: Item, planned: Item, wanted: Mapping[str, Item], before: Mapping[str, Item]) -> None:
    """Print the changes. `planned` is the dry run's answer, and `wanted` and `before` have schedules by name."""
    previews = {each["name"]: each for each in planned.get("calendars", ())}
    for kind, item in _targets_and_calendars(result):
        if item["outcome"] in _MARKS:
            mark, colour = _MARKS[item["outcome"]]
            screen.say(f"{mark} {kind} {item['name']}  {', '.join(item['changed'])}".rstrip(), colour)
        if item.get("secret"):
            screen.say(f"    signing secret, which is not shown again: {item['secret']}")
        if kind == "calendar" and item["name"] in previews:
            _print_moves(previews[item["name"]])
    _print_schedules(result, wanted, before)
    sections = [section for section in ("targets", "calendars") if section in result]
    for section in sections:
        outcomes = Counter(item["outcome"] for item in result[section])
        screen.say(f"{section.capitalize()}: {', '.join(f'{outcomes[each]:,} {each}' for each in _OUTCOMES)}.")
    occasional = [kind for kind in ("paused", "resumed", "past") if result[kind]]
    counts = [f"{len(result[kind]):,} {kind}" for kind in (*_OUTCOMES, *occasional)]
    if result["runs_cancelled"]:
        counts.append(f"{screen.counted(result['runs_cancelled'], 'waiting run')} cancelled")
    if sections:
        screen.say(f"Schedules: {', '.join(counts)}.")
        if result["dry_run"]:
            screen.say("Dry run, nothing saved.")
    else:
        screen.say(f"{'Dry run, nothing saved: ' if result['dry_run'] else ''}{', '.join(counts)}.")


def print_warnings(result: Item) -> None:
    others = {f"{kind} {item['name']}": item["warnings"] for kind, item in _targets_and_calendars(result)}
    for subject, warnings in (others | result["warnings"]).items():
        for warning in warnings:
            screen.note(f"warning: {subject}: {warning}")


def _targets_and_calendars(result: Item) -> Iterator[tuple[str, Item]]:
    return ((kind, item) for kind in ("target", "calendar") for item in result.get(f"{kind}s", ()))


def _print_moves(calendar: Item) -> None:
    for move in calendar["moves"]:
        before = move["before"] or f"{move['original']} (skipped)"
        after = "kept, as its new time has passed" if move["kept"] else move["after"] or "skipped"
        others = f", and likewise up to {move['through']}" if move["through"] != move["original"] else ""
        screen.say(f"    {move['schedule_name']}: {before} -> {after}{others}")
    if calendar["truncated"]:
        screen.say("    More runs may change than are listed.")


def _print_schedules(result: Item, wanted: Mapping[str, Item], before: Mapping[str, Item]) -> None:
    for name in result["created"]:
        screen.say(f"+ {name}  {screen.abridged(views.rule_of(wanted[name]), 80)}", "green")
    for name in result["updated"]:
        screen.say(f"~ {name}", "yellow")
        for field in result["changed"][name] if name in before else ():
            for line in _field_changes(field, before[name], wanted[name]):
                screen.say(f"    {line}")
    for action in ("paused", "resumed"):
        for name in result[action]:
            screen.say(f"~ {name}  {action}", "yellow")
    for name in result["deleted"]:
        screen.say(f"- {name}", "red")
    for name in result["past"]:
        screen.say(f"= {name}  past: its time is over, so applying it runs nothing")


def _field_changes(field: str, before: Item, wanted: Item) -> Iterator[str]:
    if field == "delivery":
        old, new = before[field] or {}, wanted.get(field) or {}
        if old.get("key") != new.get("key"):
            yield views.change_of("delivery.key", old.get("key"), new.get("key"))
        for part in ("path", "headers"):
            if (old.get(part) or None) != (new.get(part) or None):
                yield f"delivery.{part}: changed (not shown, as it may be secret)"
    elif field in DEFAULTS or field == "recurrence":
        after = zone_of(wanted) if field == "zone" else wanted.get(field, defaults_for(wanted).get(field))
        yield views.change_of(field, before[field], after)
