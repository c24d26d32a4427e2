"""The tenants, and the kinds of schedule that make up the load."""

import itertools
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from schemas.placement import partition_of

PLAIN = [f"plain-{number}" for number in range(8)]
GOVERNED = ["governed-0", "governed-1"]  # the platform suspends and bars these
COMMANDED = [f"commanded-{number}" for number in range(12)]  # these have only the timers that commands set


def _named_to_share_a_worker(prefix, tenant):
    names = (f"{prefix}-{number}" for number in itertools.count())
    return next(name for name in names if partition_of(name) == partition_of(tenant))


# One transaction decides the burst together with the rows of a tenant that is blocked, and of one that is at its rate.
BURSTY, RATED = (_named_to_share_a_worker(prefix, GOVERNED[0]) for prefix in ("bursty", "rated"))
TENANTS = [*PLAIN, *GOVERNED, BURSTY, RATED, "narrow"]
AMPLE_QUOTAS = {"quota_triggers": 1_000_000, "quota_dispatch_per_s": 20_000, "quota_inflight": 5000}
QUOTAS = dict.fromkeys([*PLAIN[1:], GOVERNED[0], BURSTY], AMPLE_QUOTAS) | {
    RATED: {"quota_dispatch_per_s": 20},
    "narrow": {"quota_inflight": 3},
}

BURST_EVERY_S = 3
_PERIODS_S = (1, 1, 2, 3)
_RUNS_A_SECOND = sum(1 / period for period in _PERIODS_S) / len(_PERIODS_S)  # of one schedule
_USUAL = {
    "target": None,
    "late_after_s": 3600,
    "missed_policy": "all",
    "overlap_policy": "allow",
    "completion": "delivery",
    "work_timeout_s": 4,
    "attempt_budget": 3,
    "backoff_s": 0.2,
    "disable_after_failures": None,
}


@dataclass(frozen=True)
class Kind:
    """There are `least` schedules of it, and as many more as make up its `share` of the rate."""

    name: str
    tenants: list
    terms: dict
    least: int = 2
    share: float = 0
    periods_s: tuple = _PERIODS_S
    work_s: float = 0
    heartbeat: bool = False
    one_off: bool = False
    together: bool = False  # all its schedules are due at the same instants

    @property
    def is_paused_only_by_users(self):
        return self.tenants != GOVERNED and not self.terms.get("disable_after_failures")

    def definition(self, revision, random):
        """Every revision has another payload, so that a delivery shows the version it came from."""
        period = random.choice(self.periods_s)
        anchor = f"2020-01-01T00:00:0{0 if self.together else random.randrange(period)}Z"
        recurrence = random.choice([{"every": f"PT{period}S", "anchor": anchor}, {"cron": f"*/{period} * * * * *"}])
        if self.one_off:
            recurrence = {"at": instant_text(time.time() + period + 1)}
        payload = {"revision": revision, "work_s": self.work_s, "heartbeat": self.heartbeat}
        return _USUAL | self.terms | {"recurrence": recurrence, "payload": payload}


def instant_text(seconds):
    return f"{datetime.fromtimestamp(int(seconds), UTC):%Y-%m-%dT%H:%M:%SZ}"


def _jobs(policy, work_s):
    terms = {"target": "flaky", "completion": "reported", "overlap_policy": policy}
    return Kind(f"job-{policy}", PLAIN, terms, periods_s=(2, 3), work_s=work_s, heartbeat=policy != "buffer_one")


# Enough rows at one instant that their worker decides them early.
BURST = Kind("burst", [BURSTY], {}, least=110, periods_s=(BURST_EVERY_S,), together=True)
KINDS = [
    Kind("event", PLAIN, {}, share=0.88),
    Kind("http", PLAIN, {"target": "steady"}, least=3, share=0.025),
    Kind("flaky", PLAIN, {"target": "flaky"}, least=3, share=0.012),
    Kind("once", PLAIN, {"target": "flaky", "attempt_budget": 1}),
    Kind("queue", PLAIN, {"target": "queue"}, least=3, share=0.012),
    Kind("queue-once", PLAIN, {"target": "queue", "attempt_budget": 1}, share=0.012),
    Kind("exec", PLAIN, {"target": "exec"}, periods_s=(2, 3)),
    Kind("breaker", PLAIN, {"target": "dead", "disable_after_failures": 4, "disable_after_s": 0}),
    *(
        Kind(f"missed-{policy}", PLAIN, {"late_after_s": 2, "missed_policy": policy}, least=4, share=0.01)
        for policy in ("skip", "latest", "all")
    ),
    _jobs("allow", 2),
    _jobs("skip", 3),
    _jobs("buffer_one", 3),
    _jobs("buffer_all", 0.3),
    _jobs("replace", 3),
    Kind("governed-event", GOVERNED, {}, least=4, share=0.02),
    Kind("governed-http", GOVERNED, {"target": "flaky"}),
    *(Kind(f"governed-{policy}", GOVERNED, {"missed_policy": policy}) for policy in ("skip", "latest")),
    Kind("governed-turns", GOVERNED, {"target": "steady", "overlap_policy": "skip"}),
    Kind("one-off", PLAIN, {"target": "flaky", "missed_policy": "latest"}, least=4, one_off=True),
    Kind("governed-one-off", GOVERNED, {"missed_policy": "latest"}, least=4, one_off=True),
    Kind("governed-urgent", GOVERNED, {"missed_policy": "latest", "catchup_horizon_s": 0}, least=4, one_off=True),
    Kind("governed-deadline", GOVERNED, {"target": "flaky", "deadline_s": 2}),
    Kind("deadline-missed", PLAIN, {"late_after_s": 2, "missed_policy": "latest", "deadline_s": 1}),
    replace(_jobs("skip", 3), name="deadline-job", terms=_jobs("skip", 3).terms | {"deadline_s": 3}),
    Kind("rated-event", [RATED], {}, least=3),
    Kind("rated-http", [RATED], {"target": "flaky"}),
    Kind("rated-burst", [RATED], {}, least=24, periods_s=(4 * BURST_EVERY_S,), together=True),  # over its rate
    Kind("narrow-job", ["narrow"], {"target": "steady", "completion": "reported"}, least=3, work_s=0.2),
    BURST,
]


def population(rate):
    """A kind and a tenant for each schedule of a load of about `rate` runs a second, beside the fixed part."""
    turns = itertools.count()
    for kind in KINDS:
        for _ in range(kind.least + round(kind.share * rate / _RUNS_A_SECOND)):
            yield kind, kind.tenants[next(turns) % len(kind.tenants)]
