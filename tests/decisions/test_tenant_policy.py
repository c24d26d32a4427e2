import pytest

from scheduler.decisions.tenant_policy import PolicyInputs, policy_of

ACME = PolicyInputs("acme", False, "active", True, False, {}, 10, 20, 30, None)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, None),
        ({"quota_exceeded": True}, "quota_exceeded"),
        ({"quota_exceeded": True, "entitled": False}, "not_entitled"),
        ({"entitled": False, "status": "suspended"}, "tenant_suspended"),
        ({"status": "deleted"}, "tenant_suspended"),
        ({"deleted": True}, "tenant_suspended"),
    ],
)
def test_a_tenant_is_blocked_for_the_gravest_reason(changes, reason):
    assert policy_of(ACME._replace(**changes)).blocked_reason == reason


def test_a_limit_that_the_entitlement_names_wins_even_when_it_is_unlimited_or_zero():
    policy = policy_of(ACME._replace(entitled_limits={"quota_triggers": None, "quota_inflight": 0}))
    assert (policy.quota_triggers, policy.quota_dispatch_per_s, policy.quota_inflight) == (None, 20, 0)


def test_an_unset_catch_up_rate_is_a_quarter_on_the_tenant_but_unlimited_in_an_entitlement():
    assert policy_of(ACME).catchup_rate_pct == 25
    assert policy_of(ACME._replace(catchup_rate_pct=0)).catchup_rate_pct == 0
    assert policy_of(ACME._replace(entitled_limits={"catchup_rate_pct": None})).catchup_rate_pct == 100
