"""How schedules and runs are shown to people."""

from collections.abc import Mapping
from typing import Any

from scheduler.cli.client import screen
from scheduler.cli.client.screen import Columns, Item
from schemas.schedule_fields import defaults_for

PAYLOAD_SHOWN = 400
_RESPONSE_SHOWN = 100
_SHOWN_APART = ("zone", "target", "description", "labels", "payload", "delivery")
_WHY_NOT_SENT = {
    "missed": "not sent: the one-off was missed, and could no longer catch up",
    "target_unverified": "not sent: its target was not verified",
}


def with_cause(state: str, cause: str | None) -> str:
    return f"{state} ({cause})" if cause else state


def rule_of(schedule: Item) -> str:
    recurrence = schedule["recurrence"]
    return "; ".join(map(_rule_text, recurrence.get("any") or [recurrence]))


def _rule_text(rule: Item) -> str:
    kind, text = next((kind, text) for kind, text in rule.items() if text and kind not in ("anchor", "dialect"))
    if rule.get("dialect"):
        text += f" ({rule['dialect']})"
    return " ".join(text.split()) if kind in ("cron", "rrule") else f"{kind} {text}"


def state_of(schedule: Item) -> str:
    return "finished" if schedule["finished"] and schedule["state"] == "live" else str(schedule["state"])


def last_error(run: Item) -> str | None:
    if (why := _why_not_sent(run)) or not run["attempts"]:
        return why
    detail, response = _attempt_detail(run["attempts"][-1]), run["attempts"][-1]["response"]
    return f"{detail}: {screen.abridged(' '.join(response.split()), _RESPONSE_SHOWN)}" if response else detail


def _why_not_sent(run: Item) -> str | None:
    """Return the reason of a failure that no attempt explains."""
    return _WHY_NOT_SENT.get(run["cause"]) if run["state"] == "failed" else None


def _attempt_detail(attempt: Item) -> str | None:
    status = f"HTTP {attempt['http_status']}" if attempt["http_status"] else None
    error: str | None = attempt["error"]
    if status and error and str(attempt["http_status"]) not in error:
        return f"{status}: {error}"
    return error or status


def _last_run(schedule: Item) -> str | None:
    recent = schedule.get("recent")
    return with_cause(recent[0]["state"], recent[0]["cause"]) if recent else None


SCHEDULE_COLUMNS: Columns = {
    "NAME": "name",
    "STATE": state_of,
    "RULE": lambda schedule: screen.abridged(rule_of(schedule), 50),
    "ZONE": "zone",
    "TARGET": "target",
    "NEXT RUN": "next_run_at",
    "LAST RUN": _last_run,
}
RUN_COLUMNS: Columns = {
    "ID": "id",
    "SCHEDULE": "schedule_name",
    "SCHEDULED": "scheduled_at",
    "ORIGIN": "origin",
    "STATE": lambda run: with_cause(run["state"], run["cause"]),
    "ATTEMPTS": lambda run: len(run["attempts"]),
}
_ATTEMPT_COLUMNS: Columns = {
    "ATTEMPT": "n",
    "SENT": "dispatched_at",
    "ENDPOINT": "endpoint",
    "RESULT": "transport_result",
    "DETAIL": _attempt_detail,
}


def print_schedule(schedule: Item) -> None:
    pause, payload = schedule["pause"], schedule["payload"]
    defaults = defaults_for(schedule)
    others = [field for field in defaults if field not in _SHOWN_APART and schedule[field] != defaults[field]]
    screen.print_facts(
        [
            ("Name", schedule["name"]),
            ("Description", schedule["description"]),
            ("State", state_of(schedule)),
            ("Paused until", pause and pause.get("until")),
            ("Paused by", pause and with_cause(pause.get("actor_name", pause["actor"]), pause["reason"])),
            ("Runs", schedule["summary"]),
            ("Rule", rule_of(schedule)),
            ("Zone", schedule["zone"]),
            ("Next run", schedule["next_run_at"]),
            ("Target", schedule["target"] or "none: each run is an event on Kafka"),
            ("Payload", None if payload is None else screen.abridged(screen.json_line(payload), PAYLOAD_SHOWN)),
            (
                "Delivery",
                schedule["delivery"] and screen.abridged(screen.json_line(schedule["delivery"]), PAYLOAD_SHOWN),
            ),
            ("Labels", schedule["labels"]),
            ("Settings", {field: "off" if schedule[field] is None else schedule[field] for field in others}),
            ("Version", schedule["version"]),
            ("Last changed", schedule["updated_at"]),
        ]
    )
    print_warnings(schedule)


def print_warnings(answer: Mapping[str, Any]) -> None:
    for warning in answer["warnings"]:
        screen.note(f"warning: {warning}")


def print_run(run: Item) -> None:
    outcome = run["outcome"]
    reported = outcome and f"{with_cause(outcome['state'], outcome['cause'])}, by {outcome['reported_by']}"
    screen.print_facts(
        [
            ("Run", run["id"]),
            ("Tenant", run.get("tenant")),
            ("Schedule", f"{run['schedule_name']}, version {run['schedule_version']}"),
            ("State", with_cause(run["state"], run["cause"])),
            ("Why", _why_not_sent(run)),
            ("Dead letter", "yes, until it is redriven or dismissed" if run["dead_letter"] else None),
            ("Dismissed", run["dismissed_at"]),
            ("Scheduled", f"{run['scheduled_at']} ({run['scheduled_local']} in {run['zone']})"),
            ("Moved from", run["moved_from"]),
            ("Missed", run["missed_from"] and f"{run['missed_from']} through {run['missed_through']}"),
            ("Blocked by", run["blocked_by"]),
            ("Origin", run["origin"]),
            ("Target", run["target"]),
            ("Decided", run["decided_at"]),
            ("Started", run["started_at"]),
            ("Finished", run["finished_at"]),
            ("Next attempt", run["next_attempt_at"]),
            ("Waiting", run["waits_for"]),
            ("Redrives", run["redrives"] or None),
            ("Reported", reported),
        ]
    )
    if run["attempts"]:
        screen.say()
        screen.print_table(run["attempts"], _ATTEMPT_COLUMNS)
    for attempt in run["attempts"]:
        if attempt["response"]:
            screen.say()
            screen.say(f"The answer to attempt {attempt['n']}:")
            for line in attempt["response"].expandtabs(4).split("\n"):
                screen.say(f"  {line}")


def change_of(field: str, before: Any, after: Any) -> str:
    """Return one line of the difference between two definitions."""
    old, new = (screen.json_line(_without_nulls(field, value)) for value in (before, after))
    if max(len(old), len(new)) > PAYLOAD_SHOWN // 2:
        same = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), 0)
        if same > 60:
            old, new = "..." + old[same - 40 :], "..." + new[same - 40 :]
    return f"{field}: {screen.abridged(old, PAYLOAD_SHOWN // 2)} -> {screen.abridged(new, PAYLOAD_SHOWN // 2)}"


def _without_nulls(field: str, value: Any) -> Any:
    return {kind: text for kind, text in value.items() if text is not None} if field == "recurrence" else value
