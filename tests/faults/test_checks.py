"""The checker, on a sound history that is broken on purpose in one way at a time."""

import pytest

from tests.faults.checks import CHECKS, decisions, deliveries, events, violations, writes
from tests.faults.checks.commands import no_timer_cancelled_in_time_fires
from tests.faults.history import Block, Fault, History, Pause, Request, Standing, Version
from tests.faults.model import instants
from tests.faults.population import instant_text
from tests.faults.sound_history import sound_history


def place(items, match):
    return next(at for at, item in enumerate(items) if all(getattr(item, name) == match[name] for name in match))


def change(table, match, **fields):
    def damage(history):
        items = getattr(history, table)
        at = place(items, match)
        items[at] = items[at]._replace(**fields)

    return damage


def copy(table, match, **fields):
    def damage(history):
        items = getattr(history, table)
        items.append(items[place(items, match)]._replace(**fields))

    return damage


def drop(table, **match):
    return lambda history: getattr(history, table).pop(place(getattr(history, table), match))


def add(table, item):
    return lambda history: getattr(history, table).append(item)


def delay(event_id):
    return lambda history: history.events.append(drop("events", id=event_id)(history))


def both(*damages):
    return lambda history: [damage(history) for damage in damages]


def run(run_id, **fields):
    return change("runs", {"id": run_id}, **fields)


def of_timers(damage):
    return lambda history: damage(history.timers)


def miscount(name, by):
    def damage(history):
        history.usage[next(key for key in history.usage if key[2] == name)] += by

    return damage


def pause_until(until):
    """Make the pause of `tick` end by itself, at one of its instants, which then runs."""
    return both(
        change("writes", {"kind": "pause"}, body={"until": instant_text(until)}),
        drop("writes", kind="resume"),
        change("pauses", {"schedule": "tick"}, resumed_at=until, until=until),
        copy("runs", {"id": "tick@4"}, id=f"tick@{until}", instant=until, decided_at=until, started_at=until),
    )


BREAKAGES = {
    # `test_lost_runs.py` has the ways in which a stop loses a run.
    "no_owed_run_vanishes": {
        "an instant has no record": drop("runs", id="tick@4"),
        "a success never reached Kafka": drop("events", id="tick@4/triggered"),
        "a success never reached its target": drop("requests", run="job@5", n=2),
        "a manual run never reached its target": drop("requests", run="job@11"),
        "a dead letter is not listed": lambda history: history.dead_letters.clear(),
        "a run stays open for ever": both(run("job@9", state="pending", cause=None), lambda h: h.dead_letters.clear()),
    },
    "no_instant_runs_under_two_ids": {
        "a backfill repeats an instant": both(
            copy("runs", {"id": "job@5"}, id="twin", sequence=1), copy("requests", {"run": "job@5", "n": 2}, run="twin")
        ),
    },
    "each_instant_has_one_decision": {
        "an instant is lost": drop("runs", id="tick@4"),
        "an instant is decided twice": copy("runs", {"id": "tick@4"}),
        "an instant runs inside a missed stretch": copy("runs", {"id": "tick@4"}, instant=12),
        "a missed stretch is too short": run("tick@10", missed_through=10),
        "a run is off the recurrence": copy("runs", {"id": "tick@4"}, instant=3),
        "an instant inside a pause is decided": copy("runs", {"id": "tick@4"}, instant=6),
        "an instant after the deletion is decided": copy("runs", {"id": "tick@4"}, instant=16),
        "an instant at a pause's end is lost": both(pause_until(8), drop("runs", id="tick@8")),
    },
    "nothing_runs_early": {
        "a decision is early": run("tick@4", decided_at=3.999),
        "a start is early": run("tick@4", started_at=3.999),
        "a request is early": change("requests", {"run": "job@9"}, at=8.9),
        "an event is early": change("events", {"id": "tick@4/triggered"}, published_at=3.999),
    },
    "nothing_runs_while_paused": {
        "a run starts in a pause": run("tick@4", started_at=5),
        "a run starts after the deletion": run("tick@14", started_at=15),
        "a retry is made in a pause": change("attempts", {"run": "job@9", "n": 2}, dispatched_at=11),
        "a run starts before a pause's end": both(pause_until(8), run("tick@4", started_at=7.9)),
    },
    "nothing_runs_while_blocked": {
        "the tick delivers just after a block began": add("blocks", Block("acme", 4, 4.5)),
        "the dispatcher starts a run well into a block": add("blocks", Block("acme", 9.2, 11.5)),
        "it does so while another worker is frozen": both(
            add("blocks", Block("acme", 9.2, 11.5)), add("faults", Fault("sigstop", "worker", 9, 20, "stopped"))
        ),
    },
    "nothing_runs_under_the_wrong_version": {
        "an edit governs the instant of its own moment": run("tick@2", version=2),
        "an old version goes on": run("tick@4", version=1),
        "an event has an old payload": change("events", {"id": "tick@4/triggered"}, payload={"revision": 1}),
        "a request has another payload": change("requests", {"run": "job@5"}, payload={"revision": 2}),
    },
    "every_cause_is_true": {
        "a skip has no cause": run("job@7", cause=None),
        "an instant on time is called missed": run("tick@10", decided_at=12.5),
        "a missed instant runs under skip": run("tick@4", decided_at=6),
        "an overlap skips under allow": run("tick@4", state="skipped", cause="overlap"),
        "a run is replaced under skip": run("job@7", state="cancelled", cause="replaced"),
        "a live schedule's run is cancelled as deleted": run("job@7", state="cancelled", cause="deleted"),
        "a run after the resume is cancelled as paused": run("tick@14", state="cancelled", cause="paused"),
        "a reported run is unknown": run("job@5", state="unknown", cause="outcome_unknown"),
    },
    "what_is_skipped_for_a_block_came_due_in_it": {
        "a tenant in good standing is barred": run("job@7", cause="tenant_suspended"),
        "an instant before the block": run("job@7", tenant="other", instant=1, cause="tenant_suspended"),
        "a stretch outlasts it": run("job@7", tenant="other", instant=3, missed_through=4, cause="tenant_suspended"),
        "the block had another cause": run("job@7", tenant="other", instant=3, cause="not_entitled"),
    },
    "verify_agrees": {"verify finds a hole": add("verify_findings", "a hole")},
    "acknowledged_writes_are_stored": {
        "a schedule is lost": drop("schedules", id="job"),
        "an edit is lost": drop("versions", number=2),
        "a pause is lost": drop("pauses", schedule="job"),
        "a resume is lost": change("pauses", {"schedule": "tick"}, resumed_at=None),
        "a deletion is lost": change("schedules", {"id": "tick"}, deleted_at=None),
        "a pause outlasts its end": both(pause_until(8), change("pauses", {"schedule": "tick"}, resumed_at=8.5)),
    },
    "stored_changes_were_asked_for": {
        "a version appears": add("versions", Version("job", 2, 12)),
        "a refused write is stored": change("writes", {"kind": "resume"}, statuses=(409,)),
        "a pause ends by itself unasked": change("pauses", {"schedule": "tick"}, until=8.5),
        "the system pauses for nothing": add("pauses", Pause("tick", 13, 13.5, True, "undecidable")),
        "the breaker trips though it is off": add("pauses", Pause("tick", 13, 13.5, True, "breaker")),
    },
    "manual_runs_happen_once": {
        "a key gives two runs": both(
            change("writes", {"key": "once"}, answer={"id": "twin"}), copy("runs", {"id": "job@11"}, id="twin")
        ),
        "a repeat leaves a second run": copy("runs", {"id": "job@11"}, id="twin"),
        "a manual run is lost": drop("runs", id="job@11"),
    },
    "reported_outcomes_are_kept": {
        "an outcome is lost": run("job@5", outcome=None),
        "an outcome appears": drop("reports", run="job@5"),
        "a report is refused": change("reports", {"run": "job@5"}, statuses=(409,)),
    },
    "no_request_meets_an_internal_error": {
        "a write gets a 500": change("writes", {"kind": "pause"}, statuses=(500, 200)),
        "a good write is refused": change("writes", {"kind": "pause"}, statuses=(404,)),
        "an end that is yet to come is refused": both(
            pause_until(8), change("writes", {"kind": "pause"}, statuses=(422,))
        ),
        "a report gets a 500": change("reports", {"run": "job@5"}, statuses=(500, 200)),
    },
    "changes_have_their_events": {
        **{
            f"{name} is missing": drop("events", id=name)
            for name in ("job/created", "tick/updated", "tick/deleted", "job/paused", "tick/resumed")
        },
        "a change has two events": copy("events", {"id": "tick/updated"}, id="another"),
    },
    "runs_have_their_events": {
        **{
            f"{name} is missing": drop("events", id=name)
            for name in ("tick@4/triggered", "job@9/failed", "job@9/exhausted")
        },
        "a run is triggered under two ids": copy("events", {"id": "tick@4/triggered"}, id="another"),
    },
    "outbox_events_arrive": {
        "an event is lost": drop("events", id="job/paused"),
        "an event is altered": change("events", {"id": "job/paused"}, digest="other"),
        "a dead letter is on the wrong topic": change("events", {"topic": "dlq"}, topic="events"),
    },
    "first_copies_are_in_order": {
        "an event is overtaken": delay("tick/paused"),
        "one transaction's events are swapped": both(
            change("outbox", {"id": "tick/deleted"}, transaction=11, snapshot="11:11:"), delay("tick@14/triggered")
        ),
        "a tenant is on two partitions": change("events", {"id": "job/paused"}, partition=1),
        "an event has no key": change("events", {"id": "job/paused"}, key=None),
    },
    "repeats_are_identical": {"a repeat differs": copy("events", {"id": "job/paused"}, digest="other")},
    "no_event_is_invented": {
        "an event's transaction was rolled back": drop("outbox", id="job/paused"),
        "an event has no run": drop("runs", id="job@5"),
        "a failed run is said to succeed": change("events", {"id": "job@5/succeeded"}, run="job@9"),
        "a skipped run is said to start": change("events", {"id": "job@5/started"}, run="job@7"),
    },
    "no_success_precedes_its_start": {"a start comes late": delay("job@5/started")},
    "every_request_has_its_attempt": {
        "a request has no attempt": add("requests", Request("queue", "job@9", 3, {"revision": 1})),
        "a request precedes its attempt": change("requests", {"run": "job@9", "n": 2}, at=9.4),
    },
    "no_attempt_is_sent_twice": {
        "an attempt is sent twice": copy("requests", {"run": "job@9"}),
        "one leader gets a record twice": both(*[copy("requests", {"run": "job@9"}, leader_epoch=3)] * 2),
    },
    "attempts_stay_within_budget": {
        "the budget is passed": both(copy("attempts", {"run": "job@9"}, n=3), run("job@9", attempts=3)),
        "a run gives up early": both(drop("attempts", run="job@9", n=2), run("job@9", attempts=1)),
        "an attempt's row is lost": drop("attempts", run="job@5", n=1),
        "a skipped run was dispatched": run("job@7", started_at=7),
        "nothing rejected a rejected run": run("job@9", cause="rejected"),
    },
    "what_counts_as_delivered_arrived": {
        "a refusal counts as delivered": change("attempts", {"run": "job@9"}, result="delivered"),
        "a run succeeds undelivered": run("job@9", state="succeeded", cause=None),
    },
    "overlap_policies_hold": {
        "the database shows an overlap": run("job@5", finished_at=9.2),
        "the jobs show an overlap": change("requests", {"run": "job@11"}, at=7),
    },
    "rate_quotas_hold": {"three dispatches fall in one second": run("tick@4", started_at=4.51)},
    "inflight_quotas_hold": {
        "an attempt overlaps a job": run("job@5", finished_at=9.05),
        "two attempts overlap": change("attempts", {"run": "job@11"}, dispatched_at=9.55),
    },
    "each_command_takes_effect_once": {
        "a repeated put made a version": of_timers(add("versions", Version("moved", 3, 8))),
        "a put was lost": of_timers(drop("versions", schedule="moved", number=2)),
        "a delete was lost": of_timers(change("schedules", {"id": "far"}, deleted_at=None)),
        "a repeated run ran": of_timers(copy("runs", {"schedule": "far"}, id="far@2", sequence=3)),
        "a pause that nobody sent": of_timers(add("pauses", Pause("far", 1, None, False, None))),
        "a rejection was kept twice": copy("rejections", {"name": "far"}),
    },
    "no_timer_fires_twice": {
        "under a second run's id": of_timers(copy("events", {"run": "moved@9"}, id="again", run="moved@10")),
    },
    "no_timer_cancelled_in_time_fires": {
        "it was deleted": change("commands", {"id": "late/3"}, stored_at=0.9),
        "it was pushed back": of_timers(copy("events", {"run": "moved@9"}, id="old", payload={"command": "moved/0"})),
    },
    "every_standing_timer_fires_at_its_instant": {
        "it never fired": of_timers(drop("events", run="moved@9")),
        "it fired early": of_timers(run("moved@9", decided_at=8.9)),
        "it fired at another instant": of_timers(run("moved@9", instant=8)),
    },
    "timers_have_their_events": {"a change has no event": of_timers(drop("events", type="schedule.updated"))},
    "projections_never_go_back": {
        "a stale event applies": add("projected", Standing("other", "status", (1,), "suspended", 5)),
        "a state comes from nowhere": add("projected", Standing("other", "status", (4,), "active", 5)),
    },
    "projections_end_at_the_newest_event": {"the last event is not applied": drop("projected", value="active")},
    "usage_equals_the_history": {
        "a success is counted twice": miscount("succeeded", 1),
        "an attempt is not counted": miscount("attempts", -1),
        "a timer's run is not counted": of_timers(copy("runs", {"schedule": "far"}, sequence=3)),
        "a day without runs is counted": lambda history: history.usage.update({("acme", "1970-01-02", "failed"): 1}),
    },
    "every_fault_took_effect": {
        "a fault has no proof": change("faults", {"kind": "sigkill"}, proof=""),
        "there is no fault": lambda history: history.faults.clear(),
    },
    "takeover_is_prompt": {
        "a takeover is slow": change("faults", {"kind": "sigkill"}, taken_over_at=17.1),
        "a takeover never comes": change("faults", {"kind": "sigkill"}, taken_over_at=None),
    },
    "work_goes_on_without_kafka": {
        "the API waits for Kafka": change("faults", {"kind": "outage"}, began=2.5, ended=4.2),
        "the tick waits for Kafka": change("faults", {"kind": "outage"}, began=4.2, ended=4.9),
    },
    "backlogs_drain": {
        "the outbox stays full": lambda history: history.backlog.update({"outbox rows": 3}),
        "a run stays open": run("job@9", state="pending"),
    },
    "processes_end_only_when_told": {"a process dies": add("bad_exits", "a relay ended by itself")},
    "the_suite_did_all_its_work": {"a step breaks": add("errors", "draining broke")},
}


def test_a_sound_history_passes_every_check():
    assert violations(sound_history()) == {}


def test_every_check_is_tried_on_a_broken_history():
    assert list(BREAKAGES) == [check.__name__ for check in CHECKS]


@pytest.mark.parametrize(
    ("check", "damage"),
    [pytest.param(check, damage, id=name) for check, cases in BREAKAGES.items() for name, damage in cases.items()],
)
def test_a_broken_history_fails_the_check_for_that_promise(check, damage):
    history = sound_history()
    damage(history)
    assert check in violations(history)


def test_events_of_concurrent_transactions_may_arrive_in_either_order():
    history = sound_history()
    change("outbox", {"id": "tick/deleted"}, snapshot="11:12:11")(history)
    delay("tick@14/triggered")(history)
    assert violations(history) == {}


def test_only_a_long_outage_of_kafka_excuses_a_cancelled_timer_that_fired():
    history = sound_history()
    change("commands", {"id": "late/3"}, stored_at=0.9)(history)
    history.faults.append(Fault("outage", "kafka", -20, -12, "no broker listened", serving_at=0))
    assert list(no_timer_cancelled_in_time_fires(history))
    history.faults.append(Fault("outage", "kafka", -40, -32, "no broker listened", serving_at=0))
    assert not list(no_timer_cancelled_in_time_fires(history))


def test_a_pause_may_end_by_itself_and_an_instant_at_its_end_runs():
    history = sound_history()
    pause_until(8)(history)
    checks = [decisions.each_instant_has_one_decision, decisions.nothing_runs_while_paused]
    checks += [writes.acknowledged_writes_are_stored, writes.stored_changes_were_asked_for]
    assert violations(history, checks) == {}


def test_a_pause_that_ended_by_itself_before_a_deletion_owes_its_event_though_its_row_is_open():
    history = sound_history()
    change("pauses", {"schedule": "tick"}, resumed_at=None, until=8.5)(history)
    assert not list(events.changes_have_their_events(history))
    drop("events", id="tick/resumed")(history)
    assert list(events.changes_have_their_events(history))


def test_a_claim_that_is_under_way_may_finish_in_a_block():
    history = sound_history()
    history.blocks = [Block("acme", 11.2, 11.5)]
    assert violations(history) == {}
    history.blocks = [Block("acme", 9.2, 11.5)]
    history.faults.append(Fault("sigstop_past_instant", "worker", 9.1, 11.2, "it was stopped"))
    assert violations(history) == {}


def test_a_new_leader_may_get_a_record_again_unless_its_run_has_only_one_attempt():
    history = sound_history()
    change("requests", {"run": "job@11"}, leader_epoch=1)(history)
    copy("requests", {"run": "job@11"}, leader_epoch=2)(history)
    assert violations(history) == {}
    history.writes[place(history.writes, {"kind": "put", "name": "job"})].body["attempt_budget"] = 1
    assert list(deliveries.no_attempt_is_sent_twice(history)) == ["attempt 1 of job@11 was sent 2 times"]


def test_best_effort_events_may_be_lost():
    history = sound_history()
    drop("events", id="job@5/started")(history)
    assert violations(history) == {}


def test_the_time_in_which_postgres_is_down_does_not_count_against_a_takeover():
    history = sound_history()
    change("faults", {"kind": "sigkill"}, taken_over_at=19)(history)
    history.faults.append(Fault("crash", "postgres", 6, 9, "it recovered"))
    assert violations(history) == {}


def test_a_rate_quota_allows_the_next_dispatch_a_full_second_later():
    history = sound_history()
    run("tick@4", started_at=4.5)(history)
    assert violations(history) == {}


def test_the_model_excludes_the_start_of_a_span_and_includes_its_end():
    assert instants({"cron": "*/3 * * * * *"}, 60, 69) == [63, 66, 69]
    assert instants({"every": "PT3S", "anchor": "1970-01-01T00:00:02Z"}, 61.9, 68.5) == [62, 65, 68]


def test_a_saved_history_is_read_back_whole(tmp_path):
    sound_history().save(tmp_path / "history.gz")
    assert History.load(tmp_path / "history.gz") == sound_history()
