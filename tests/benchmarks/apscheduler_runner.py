"""APScheduler 3.11 with its SQLAlchemy job store on Postgres: `… DATABASE_URL COUNT` prints each job's lateness.

The jobs have the same rules and payloads as ours. Each only notes when it began, so nothing is delivered or recorded.
"""

import json
import math
import pickle
import sys
import time
import zoneinfo

from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger

from tests.benchmarks import rules
from tests.benchmarks.population import payload

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
began = []


def job(_payload):
    began.append(time.time())


def _trigger(rule):
    second, minute, hour, day, _, weekdays = rule.cron.split()
    if weekdays != "*":
        weekdays = ",".join(_WEEKDAYS[int(number)] for number in weekdays.split(","))
    return CronTrigger(second=second, minute=minute, hour=hour, day=day, day_of_week=weekdays, timezone=rule.zone)


def _store_jobs(store, model, count, ahead_s):
    """One insert of what `add_job` would store with a commit for each job. Gives their instant."""
    instant = math.ceil(time.time() + ahead_s)
    triggers = [_trigger(rule) for rule in rules.due_together(instant)]
    due = [trigger.get_next_fire_time(None, rules.moment(instant - 1)) for trigger in triggers]
    assert {each.timestamp() for each in due} == {instant}, "APScheduler reads some rule differently"
    rows = []
    for number in range(count):
        pair = number % len(triggers)
        state = model | {"id": str(number), "trigger": triggers[pair], "args": (payload(),), "next_run_time": due[pair]}
        rows.append({"id": state["id"], "next_run_time": due[pair].timestamp(), "job_state": pickle.dumps(state)})
    with store.engine.begin() as conn:
        conn.exec_driver_sql(f"TRUNCATE {store.jobs_t.name}")
        conn.execute(store.jobs_t.insert(), rows)
        conn.exec_driver_sql("ANALYZE")
    return instant


def main(url, count):
    zoneinfo.reset_tzpath([])  # the same zone rules as ours, and not the system's
    store = SQLAlchemyJobStore("postgresql+psycopg://" + url.partition("://")[2])
    # By default it drops a job that is over a second late.
    scheduler = BackgroundScheduler(jobstores={"default": store}, job_defaults={"misfire_grace_time": None})
    scheduler.start(paused=True)
    model = scheduler.add_job(job, "cron", args=[b""]).__getstate__()

    ahead_s = 1 + count / 10_000
    while (instant := _store_jobs(store, model, count, ahead_s)) < time.time() + 0.3:
        ahead_s *= 2
    scheduler.resume()
    while len(began) < count and time.time() < instant + 30 + count / 50:
        time.sleep(0.2)
    scheduler.shutdown()
    print(json.dumps([at - instant for at in began]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
