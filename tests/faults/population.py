"""The tenants, and the kinds of schedule that make up the load."""

import itertools
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

PLAIN = [f"plain-{number}" for number in range(8)]
GOVERNED = ["governed-0", "governed-1"]  # the platform suspends and bars these
QUOTAS = {"rated": {"quota_dispatch_per_s": 10}, "narrow": {"quota_inflight": 3}}
TENANTS = [*PLAIN, *GOVERNED, *QUOTAS]
COMMANDED = [f"commanded-{number}" for number in range(12)]  # these have only the timers that commands set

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

    def definition(self, revision, random):
        """Every revision has another payload, so that a delivery shows the version it came from."""
        period = random.choice(self.periods_s)
        anchor = f"2020-01-01T00:00:0{random.randrange(period)}Z"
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


KINDS = [
    Kind("event", PLAIN, {}, share=0.72),
    Kind("http", PLAIN, {"target": "steady"}, share=0.06),
    Kind("flaky", PLAIN, {"target": "flaky"}, share=0.03),
    Kind("once", PLAIN, {"target": "flaky", "attempt_budget": 1}),
    Kind("queue", PLAIN, {"target": "queue"}, share=0.03),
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
    Kind("rated-event", ["rated"], {}, least=3),
    Kind("rated-http", ["rated"], {"target": "flaky"}),
    Kind("narrow-job", ["narrow"], {"target": "steady", "completion": "reported"}, least=3, work_s=0.2),
]


def population(rate):
    """A kind and a tenant for each schedule of a load of about `rate` runs a second."""
    turns = itertools.count()
    for kind in KINDS:
        for _ in range(kind.least + round(kind.share * rate / _RUNS_A_SECOND)):
            yield kind, kind.tenants[next(turns) % len(kind.tenants)]
