"""The check that no owed run vanishes, on a history for each way of losing one, and on its lawful counterpart.

The schedule is created at 0 and is due at 1000, 2000 and 3000. A one-off is due at 1000. The history ends at 3500.
"""

from datetime import timedelta

import pytest

from tests.faults.checks.owed import MOST_WAITING, no_owed_run_vanishes
from tests.faults.history import Backfill, History, Pause, Request, Run, Schedule, Standing, Version, Write
from tests.faults.model import BARS
from tests.faults.population import instant_text

ONE_OFF = {"at": instant_text(1000)}
DAY_S = timedelta(days=1).total_seconds()


class Story:
    """Builds a history. An instant that it is told nothing about is delivered on time."""

    def __init__(self, **terms):
        self.history = History(ended=3500, schedules=[Schedule("job", "acme", "job", None)])
        self.history.versions.append(Version("job", 1, 0))
        self._untold = {1000} if "recurrence" in terms else {1000, 2000, 3000}
        usual = {
            "recurrence": {"every": "PT1000S", "anchor": instant_text(0)},
            "late_after_s": 60,
            "missed_policy": "latest",
            "overlap_policy": "allow",
        }
        self.asks("put", 0, usual | terms, id="job", version=1)

    def asks(self, kind, at, body=None, **answer):
        self.history.writes.append(Write(kind, "acme", "job", body, None, at, at, (200,), answer))
        return self

    def ends(self, instant, state, cause, at, *, decided_at=None, through=None, sequence=0, listed=False):
        run_id, decided_at = f"{instant}/{sequence}", decided_at or at
        times = (decided_at, None, None, at, through)
        run = Run(run_id, "acme", "job", 1, "http", instant, sequence, state, cause, *times, 0, None)
        self.history.runs.append(run)
        self.history.dead_letters += [run_id] * listed
        if state == "succeeded":
            self.history.requests.append(Request("http", run_id, 1, {}, at))
        return self.without(*range(instant, (through or instant) + 1))

    def without(self, *instants):
        self._untold -= set(instants)
        return self

    def system_pause(self, reason, start, end):
        self.history.pauses.append(Pause("job", start, end, True, reason))
        return self

    def owners_pause(self, start, end, *, catch_up=False):
        self.history.pauses.append(Pause("job", start, end, False, None))
        return self.asks("pause", start).asks("resume", end, {"catch_up": catch_up})

    def block(self, bar, start, end):
        projection, value = BARS[bar]
        self.history.projected += [Standing("acme", projection, (), *state) for state in ((value, start), (None, end))]
        return self.system_pause(bar, start, end) if bar == "tenant_suspended" else self

    def deleted(self, at):
        self.history.schedules[0] = self.history.schedules[0]._replace(deleted_at=at)
        return self

    def backfill(self, instant, state, at):
        self.history.backfills.append(Backfill("b", "job", state, at + 1))
        return self.asks("backfill", at, {"from": instant_text(instant), "to": instant_text(instant)}, id="b")

    def backlog(self, size):
        for number in range(size):
            self.ends(900, "succeeded", None, 1500, decided_at=900, sequence=2 + number)
        return self

    def findings(self):
        for instant in sorted(self._untold):
            self.ends(instant, "succeeded", None, instant)
        return list(no_owed_run_vanishes(self.history))


def in_retry_until_1100(cause="paused"):
    return Story().ends(1000, "cancelled", cause, 1100, decided_at=1000)


def catch_up_of_two(policy):
    story = Story(missed_policy=policy, overlap_policy="skip").ends(1000, "succeeded", None, 2501, decided_at=2500)
    return story.ends(2000, "skipped", "overlap", 2500)


# For each way: the story that loses a run, and the nearest one that does not.
WAYS = {
    "the breaker cancels a run in retry": (
        in_retry_until_1100().system_pause("breaker", 1100, 1200),
        in_retry_until_1100().owners_pause(1100, 1200),
    ),
    "a suspension cancels a run in retry": (
        in_retry_until_1100().block("tenant_suspended", 1100, 1200),
        Story().block("tenant_suspended", 1100, 1200).ends(1000, "succeeded", None, 1200, decided_at=1000),
    ),
    "a suspension drops an instant with no record": (
        Story().block("tenant_suspended", 990, 1010).without(1000),
        Story().owners_pause(990, 1010).without(1000),
    ),
    "a suspension drops a one-off with no record": (
        Story(recurrence=ONE_OFF).block("tenant_suspended", 990, 1010).without(1000),
        Story(recurrence=ONE_OFF).block("tenant_suspended", 990, 1010).ends(1000, "succeeded", None, 1010),
    ),
    **{
        f"{bar} skips the latest instant": (
            Story().block(bar, 990, 2010).ends(1000, "skipped", bar, 2010, through=2000),
            Story().block(bar, 990, 2010).ends(1000, "skipped", bar, 2010),
        )
        for bar in BARS
    },
    "a verdict skips an instant under all": (
        Story(missed_policy="all").block("quota_exceeded", 990, 1010).ends(1000, "skipped", "quota_exceeded", 1000),
        Story(missed_policy="skip").block("quota_exceeded", 990, 1010).ends(1000, "skipped", "quota_exceeded", 1000),
    ),
    "an instant is skipped for a block that had ended": (
        Story(missed_policy="skip").block("not_entitled", 800, 900).ends(1000, "skipped", "not_entitled", 1000),
        Story(missed_policy="skip").block("not_entitled", 800, 1001).ends(1000, "skipped", "not_entitled", 1000),
    ),
    "an undecidable schedule resumes without catching up": (
        Story().system_pause("undecidable", 990, 1010).without(1000),
        Story().system_pause("breaker", 990, 1010).without(1000),
    ),
    "a resume with catch-up continues from now": (
        Story().owners_pause(990, 1010, catch_up=True).without(1000),
        Story().owners_pause(990, 1010, catch_up=True).ends(1000, "succeeded", None, 1010),
    ),
    "a resume with catch-up leaves a run cancelled": (
        in_retry_until_1100().owners_pause(1100, 1200, catch_up=True),
        in_retry_until_1100().owners_pause(1100, 1200),
    ),
    "the last instant is dropped for being 25 hours late": (
        Story().ends(3000, "skipped", "missed", 3000 + DAY_S + 3600),
        Story(catchup_horizon_s=DAY_S).ends(3000, "skipped", "missed", 3000 + DAY_S + 3600),
    ),
    "a catch-up skips its own runs": (catch_up_of_two("all"), catch_up_of_two("latest")),
    "a run is skipped for an overlap with nothing": (
        Story(overlap_policy="skip").ends(1000, "skipped", "overlap", 1000),
        Story(overlap_policy="skip").backlog(1).ends(1000, "skipped", "overlap", 1000),
    ),
    "a run is replaced under another policy": (
        Story().ends(1000, "cancelled", "replaced", 2000, decided_at=1000),
        Story(overlap_policy="replace").ends(1000, "cancelled", "replaced", 2000, decided_at=1000),
    ),
    "a one-off in its owner's pause has no run": (
        Story(recurrence=ONE_OFF).owners_pause(990, 1010).without(1000),
        Story(recurrence=ONE_OFF).owners_pause(990, 1010).ends(1000, "cancelled", "paused", 1000),
    ),
    "a one-off beyond its horizon is only skipped": (
        Story(recurrence=ONE_OFF, catchup_horizon_s=100).ends(1000, "skipped", "missed", 2000),
        Story(recurrence=ONE_OFF, catchup_horizon_s=100).ends(1000, "failed", "missed", 2000, listed=True),
    ),
    "a one-off that did not run deletes itself": (
        Story(recurrence=ONE_OFF).ends(1000, "failed", "rejected", 1000, listed=True).deleted(1001),
        Story(recurrence=ONE_OFF).deleted(1001),
    ),
    "a run is cancelled for a deletion that nobody asked for": (
        in_retry_until_1100("deleted"),
        in_retry_until_1100("deleted").asks("delete", 1100).deleted(1100).without(2000, 3000),
    ),
    "a run of an unverified target is not listed": (
        Story().ends(1000, "failed", "target_unverified", 1000),
        Story().ends(1000, "failed", "target_unverified", 1000, listed=True),
    ),
    "a dead letter leaves the list undismissed": (
        Story().asks("dismiss", 900).ends(1000, "failed", "rejected", 1000),
        Story().asks("dismiss", 1100).ends(1000, "failed", "rejected", 1000),
    ),
    "a backlog that is not full skips an instant": (
        Story().backlog(MOST_WAITING - 1).ends(1000, "skipped", "backlog_full", 1000),
        Story().backlog(MOST_WAITING).ends(1000, "skipped", "backlog_full", 1000),
    ),
    "a backfill passes over an instant": (
        Story().owners_pause(990, 1010).without(1000).backfill(1000, "done", 1500),
        Story().owners_pause(990, 1010).backfill(1000, "done", 1500).ends(1000, "succeeded", None, 1500, sequence=1),
    ),
    "a suspension cancels a backfill": (
        Story().backfill(0, "cancelled", 1500).block("tenant_suspended", 1501, 1600),
        Story().backfill(0, "cancelled", 1500).owners_pause(1501, 1600),
    ),
}


@pytest.mark.parametrize(("broken", "sound"), WAYS.values(), ids=WAYS)
def test_the_check_finds_the_lost_run_and_accepts_the_lawful_end(broken, sound):
    assert len(broken.findings()) == 1
    assert sound.findings() == []
