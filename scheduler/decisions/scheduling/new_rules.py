"""What is asked of a rule when it is first written, and not of one that is stored already."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

from scheduler.decisions.spec import RecurrenceRule, StoredRule
from scheduler.recurrence.any_of import member_faults
from scheduler.recurrence.dialects import require_one_reading
from schemas.errors import InvalidInput


def check_new_rules(recurrence: StoredRule, zone: ZoneInfo, stored: Sequence[RecurrenceRule] = ()) -> None:
    """Refuse each cron that needs a dialect and has none, unless the schedule has it so already."""
    faults = []
    for index, rule in enumerate(recurrence.members):
        if rule.kind != "cron" or rule.dialect is not None:
            continue
        if any(each.dialect is None and each.text.split() == rule.text.split() for each in stored):
            continue
        try:
            require_one_reading(rule.text, zone)
        except InvalidInput as error:
            faults += member_faults(error, index) if recurrence.kind == "any" else error.faults
    if faults:
        raise InvalidInput(*faults[0], faults[1:])
