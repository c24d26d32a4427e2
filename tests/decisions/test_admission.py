"""How many runs may start: under a tenant's status and quotas, and in a worker's slots."""

import random

import pytest

from scheduler.decisions.delivery.admission import RECHECK_S, Allowance, allowance, counts_as_in_flight
from scheduler.decisions.delivery.rate_limits import TenantRate
from scheduler.decisions.delivery.slots import PER_TARGET, PER_TENANT, Slots
from scheduler.decisions.tenant_policy import TenantPolicy
from tests.decisions.sample_runs import NOW, after, version_with


def tenant(**policy):
    return TenantPolicy("acme", **policy)


def allowed(policy, now=NOW, **facts):
    usual = {"paced": False, "destination_closed": False, "leased_at": after(-60), "rate": None, "in_flight": 0}
    return allowance(policy, now, **(usual | facts))


def spent(count, *, paced=False):
    rate = TenantRate()
    for _ in range(count):
        rate.spend(NOW.timestamp(), paced=paced)
    return rate


def test_a_tenant_without_quotas_is_not_limited():
    assert allowed(tenant(), in_flight=10**6, leased_at=NOW).runs > 10**6


def test_nothing_starts_for_a_blocked_tenant_or_a_closed_destination():
    assert allowed(tenant(blocked_reason="not_entitled")) == Allowance(0, RECHECK_S)
    assert allowed(tenant(), destination_closed=True) == Allowance(0, RECHECK_S)


@pytest.mark.parametrize("quota", ["quota_inflight", "quota_dispatch_per_s"])
def test_a_quota_of_zero_allows_nothing(quota):
    assert allowed(tenant(**{quota: 0})).runs == 0


def test_the_tighter_of_the_two_quotas_applies():
    policy = tenant(quota_dispatch_per_s=10, quota_inflight=12)
    assert [allowed(policy, in_flight=n).runs for n in (0, 5)] == [10, 7]
    assert allowed(policy, in_flight=12) == Allowance(0, RECHECK_S, at_inflight_quota=True)


def test_a_spent_rate_allows_nothing_until_its_window_has_passed():
    policy, rate = tenant(quota_dispatch_per_s=10), spent(10)
    assert allowed(policy, after(0.25), rate=rate) == Allowance(0, 0.75)
    assert allowed(policy, after(1), rate=rate).runs == 10


def test_a_partitions_new_owner_waits_out_the_window_that_the_last_owner_may_have_spent():
    assert allowed(tenant(quota_dispatch_per_s=10), leased_at=after(-0.25)) == Allowance(0, 0.75)


def test_paced_runs_get_only_their_share_of_the_rate_and_leave_the_remainder_to_others():
    policy = tenant(quota_dispatch_per_s=20, catchup_rate_pct=25)
    assert allowed(policy, paced=True).runs == 5
    assert [allowed(policy, rate=spent(5, paced=True), paced=paced).runs for paced in (True, False)] == [0, 15]


def test_a_share_below_one_a_second_allows_one_in_a_longer_window():
    policy, rate = tenant(quota_dispatch_per_s=1, catchup_rate_pct=25), spent(1, paced=True)
    assert [allowed(policy, after(s), rate=rate, paced=True).runs for s in (1, 3.9, 4)] == [0, 0, 1]


def test_a_clock_that_steps_back_does_not_keep_the_rate_spent():
    assert allowed(tenant(quota_dispatch_per_s=10), after(-3600), rate=spent(10)).runs == 10


@pytest.mark.parametrize("seed", range(5))
def test_no_window_exceeds_the_rate_although_the_callers_times_are_out_of_order(seed):
    chance, policy, rate, starts = random.Random(seed), tenant(quota_dispatch_per_s=20), TenantRate(), []
    for step in range(2000):
        now = step / 20 - chance.choice([0, 0, 0.01, 0.4, 2.5, 8])
        rate.room_at_once(20, step / 20, step / 20 + 10)  # as the early tick asks
        room = rate.room_at_once(20, now, now) if chance.random() < 0.5 else rate.room(policy, now, paced=False)
        if count := min(room, chance.randrange(8)):
            rate.spend(now, count, paced=False)
            starts += [now] * count
    starts.sort()
    assert min(later - earlier for earlier, later in zip(starts, starts[20:], strict=False)) >= 1 - 1e-9
    assert len(starts) > 0.7 * 20 * 100


def test_only_an_event_that_needs_no_report_is_never_in_flight():
    event = {"action": "event", "target_id": None}
    versions = [version_with(), version_with(**event, completion="reported"), version_with(**event)]
    assert [counts_as_in_flight(version.spec) for version in versions] == [True, True, False]


def fill(slots, tenant_id, target_id):
    taken = 0
    while slots.room(tenant_id, target_id):
        slots.take(tenant_id, target_id, 1)
        taken += 1
    return taken


def test_slow_targets_leave_slots_for_their_tenants_other_targets_and_for_other_tenants():
    slots = Slots()
    taken = [fill(slots, "slow", f"target-{n}") for n in range(20)]
    assert taken[:2] == [PER_TARGET, PER_TARGET // 2]
    assert sum(taken) <= PER_TENANT
    assert slots.room("other", "its-target") == PER_TARGET


def test_a_tenant_keeps_its_slots_until_the_results_are_stored():
    slots = Slots()
    taken = fill(slots, "acme", "hook")
    slots.answered("hook", taken)
    assert 0 < slots.room("acme", "hook") < PER_TARGET
    slots.stored("acme", taken)
    assert slots.room("acme", "hook") == PER_TARGET
