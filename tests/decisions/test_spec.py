"""A schedule's spec, and what events say about it."""

from datetime import UTC, datetime

import pytest

from scheduler.decisions import events
from scheduler.decisions.spec import RecurrenceRule, ScheduleSpec, Version, rule_from_json
from schemas.errors import InvalidInput
from schemas.events import EventType, Publication

NOW = datetime(2027, 1, 5, 9, tzinfo=UTC)
CREATED_DATA = (
    '"data":{"schedule_id":"t","schedule_name":"job","schedule_version":1,"actor":"ann","action":"event",'
    '"recurrence":{"every":"PT1H","anchor":"2027-01-01T00:00:00Z"},"target":null,"zone":"UTC","late_after_s":60,'
    '"missed_policy":"latest","catchup_horizon_s":2592000,"overlap_policy":"allow","completion":"delivery",'
    '"work_timeout_s":3600,"deadline_s":null,'
    '"attempt_budget":10,"backoff_s":5,"disable_after_failures":10,"disable_after_s":3600,'
    '"jitter_s":0,"starts_at":"2027-01-05T09:00:00Z","ends_at":null,"max_runs":null,"calendars":["closed"],'
    '"on_excluded":"skip","offset_days":0,'
    '"delete_when_done":false,"description":null,"labels":{"by":"git"}}'
)


class VersionWithNewField(Version):
    def to_json(self):
        return super().to_json() | {"owner_email": "ann@example.com"}


@pytest.mark.parametrize("kind", [Version, VersionWithNewField])
def test_an_event_carries_the_declared_fields_and_no_others(kind):
    rule = RecurrenceRule("every", "PT1H", "2027-01-01T00:00:00Z")
    version = kind(
        version_id="v",
        trigger_id="t",
        tenant_id="acme",
        name="job",
        number=1,
        effective_at=NOW,
        payload_bytes=4,
        description=None,
        labels='{"by": "git"}',
        spec=ScheduleSpec(recurrence=rule, backoff_s=5.0, starts_at=NOW, calendars=("closed",)),
    )
    publication = Publication()
    events.definition_event(publication, EventType.CREATED, version, NOW, "ann")
    [event] = publication.outbox
    assert CREATED_DATA in str(event)


@pytest.mark.parametrize(("stored", "one_off"), [({"at": "2027-06-01T09:00"}, True), ({"cron": "at"}, False)])
def test_a_one_off_is_known_by_its_kind_and_not_by_its_text(stored, one_off):
    assert ScheduleSpec(recurrence=rule_from_json(stored)).is_one_off is one_off


@pytest.mark.parametrize(
    "stored",
    [7, None, {}, {"cron": 7}, {"cron": "bad"}, {"cron": "@daily", "at": "x"}, {"every": "PT1H", "anchor": []}],
)
def test_a_damaged_recurrence_loads_is_shown_as_stored_and_fails_when_decided(stored):
    spec = ScheduleSpec(recurrence=rule_from_json(stored))
    assert spec.recurrence.to_json() == stored
    with pytest.raises(InvalidInput, match="recurrence"):
        spec.next_after(NOW)
