"""Acting on many schedules, on real servers."""

import psycopg

from tests.end_to_end.client import Client
from tests.localstack.test_manual import blocks, run
from tests.support.processes import Serve
from tests.support.waiting import wait_until

YEARLY = {"cron": "0 0 1 1 *"}


def create(client, team, count):
    items = [{"name": f"{team}-{n}", "recurrence": YEARLY, "labels": {"team": team}} for n in range(count)]
    client.call("POST", "acme/apply", {"schedules": items})


def test_the_manual_pauses_one_team_in_an_incident_and_undoes_exactly_that_pause(
    serve, settings, topics, read_topic, tmp_path
):
    client = Client(serve("api,relay", settings).url)
    client.call("PUT", "acme", {})
    create(client, "billing", 4)
    create(client, "web", 2)
    for name in ("billing-0", "web-0"):
        client.call("POST", f"acme/schedules/{name}/pause", {"reason": "retired"})
    key = client.call("POST", "acme/keys", {"scope": "write", "description": "On call"})
    variables = {"DUECOURSE_URL": client.url, "DUECOURSE_TOKEN": key["key"]}
    pause, resume = blocks("docs/bulk.md")

    def reasons():
        found = client.call("GET", "acme/schedules?state=paused")["items"]
        return {each["name"]: each["pause"]["reason"] for each in found}

    earlier = reasons()
    run(pause, tmp_path, variables)
    assert reasons() == earlier | {f"billing-{n}": "INC-42" for n in (1, 2, 3)}
    run(resume, tmp_path, variables)
    assert reasons() == earlier

    entries = client.call("GET", "acme/schedules/billing-1/audit")["items"][:2]
    assert [(each["action"], each["actor_name"]) for each in entries] == [
        ("schedule.resume", "On call"),
        ("schedule.pause", "On call"),
    ]
    assert [job["created_by_name"] for job in client.call("GET", "acme/bulk")["items"]] == ["On call"] * 2
    assert len(read_topic(topics.events).wait_for(6 + 2 + 3 + 3)) == 14


def test_a_job_whose_worker_is_killed_in_mid_step_runs_each_schedule_exactly_once(
    serve, settings, database_url, sql, tmp_path
):
    count = 2100
    client = Client(serve("api", settings).url)
    client.call("PUT", "acme", {})
    client.call("POST", f"{client.url}/v1/dispatch/hold")
    create(client, "billing", count)
    job = client.call("POST", "acme/bulk", {"action": "run", "select": {"labels": {"team": "billing"}}})

    def progress():
        return client.call("GET", f"acme/bulk/{job['id']}")

    with psycopg.connect(database_url) as blocker, Serve("worker", settings, tmp_path) as worker:
        blocker.execute("SELECT FROM bulk_part WHERE position = 2000 FOR UPDATE")  # The last step waits for this.
        worker.start()
        waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        wait_until(lambda: sql(f"{waiting} AND query LIKE '%bulk_part%'"), 60)
        worker.kill()
        assert progress()["changed"] < count
    sql("UPDATE partition_lease SET expires_at = 'epoch' RETURNING 1")
    sql("DELETE FROM worker RETURNING 1")
    serve("worker", settings)
    wait_until(lambda: progress()["state"] == "done", 60)

    assert progress()["changed"] == count
    assert sql("SELECT count(*), count(DISTINCT trigger_id) FROM fire") == [(count, count)]
    assert sql("SELECT count(*) FROM audit_entry WHERE action = 'run.start'") == [(count,)]
