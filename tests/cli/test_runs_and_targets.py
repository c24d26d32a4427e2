import signal

from tests.cli.shell import endpoint
from tests.support.waiting import wait_until

YEARLY = {"recurrence": {"cron": "@yearly"}}


def test_a_broken_endpoint_is_explained_and_its_runs_are_redriven(cli, call):
    with endpoint(410) as receiver:
        assert "whsec_" in cli(f"target create hook {receiver.url} --verified -H 'X-Team: data'").stdout
        call("PUT", "/schedules/a", YEARLY | {"target": "hook"})
        failed = cli("schedule run a --wait", code=1)
        assert "410" in failed.stdout
        assert "failed (rejected)" in failed.stderr
        [run] = call("GET", "/dead-letters")["items"]
        assert run["id"] in cli("dlq list --target hook --since 1h").stdout
        assert cli.json(f"run redrive {run['id']} --wait", code=1)["redrives"] == 1
        assert "1 run would be" in cli("dlq redrive --dry-run").stdout

        receiver.status = 200
        assert cli("dlq redrive").stdout == "Redrove 1 run.\n"
        assert cli.json(f"run show {run['id']} --wait")["state"] == "succeeded"
        assert receiver.requests[-1]["X-Team"] == "data"


def test_a_new_url_waits_for_its_verification_and_the_rest_stays(cli, call):
    with endpoint(200) as receiver:
        body = {"kind": "http", "endpoint": receiver.url, "verified": True, "timeout_s": 7, "headers": {"X-A": "1"}}
        created = call("PUT", "/targets/hook", body)
        moved = cli.json(f"target update hook --endpoint {receiver.url}/new")
        assert (moved["pending_endpoint"], moved["timeout_s"]) == (f"{receiver.url}/new", 7)
        assert moved["header_names"] == created["header_names"]
        assert "not verified" in cli("target verify hook", code=1).stderr
    assert cli.json("target rotate hook --overlap 1h")["secret"] != created["secret"]
    cli("target delete hook")
    assert call("GET", "/targets")["items"] == []


def test_an_update_keeps_the_whole_url_and_says_when_the_headers_stay_behind(cli, call):
    with endpoint(503) as first, endpoint(503) as second:
        url = f"{first.url}/path?query"
        call("PUT", "/targets/hook", {"kind": "http", "endpoint": url, "verified": True, "headers": {"X-A": "1"}})
        assert "still gets runs" in cli("target verify hook", code=1).stderr
        kept = cli.json("target update hook --timeout 5s")
        assert (kept["endpoint"], kept["pending_endpoint"], kept["header_names"]) == (url, None, ["X-A"])
        assert "do not go to another origin" in cli(f"target update hook --endpoint {second.url}").stderr
        cli("target update hook -H X-B=2")
        cli("target verify hook", code=1)
    assert [(each["X-A"], each["X-B"]) for each in first.requests + second.requests] == [("1", None), (None, "2")]
    assert cli.json("target rotate hook")["previous_secret_until"]
    assert cli.json("target rotate hook --overlap 0")["previous_secret_until"] is None


def test_a_held_targets_run_waits_and_can_be_cancelled(cli, call):
    with endpoint(200) as receiver:
        call("PUT", "/targets/hook", {"kind": "http", "endpoint": receiver.url, "verified": True})
        call("PUT", "/schedules/a", YEARLY | {"target": "hook"})
        cli("target hold hook")
        assert "held (verified)" in cli("target list").stdout
        with cli.start("schedule run a --wait") as waiting:
            [run] = wait_until(lambda: call("GET", "/runs")["items"])
            waiting.send_signal(signal.SIGINT)
            assert (waiting.communicate(), waiting.returncode) == (("", ""), 130)
        assert "cancelled (requested)" in cli(f"run cancel {run['id']}").stdout
        cli("target release hook")
    assert (call("GET", "/targets/hook")["held"], receiver.requests) == (False, [])


def test_a_job_reports_on_its_run(cli, call):
    call("PUT", "/schedules/a", YEARLY | {"completion": "reported"})
    run_id = cli.json("schedule run a --idempotency-key once")["id"]
    assert run_id in cli("schedule run a --idempotency-key once").stdout
    wait_until(lambda: call("GET", f"/runs/{run_id}")["state"] == "running")
    assert "Report again by" in cli(f"run heartbeat {run_id}").stdout
    assert "failed (reported)" in cli(f"run outcome {run_id} failed --cause 'disk full \udcff{'.' * 9000}'").stdout
    cause = call("GET", f"/runs/{run_id}")["outcome"]["cause"]
    assert (cause[:12], len(cause)) == ("disk full \ufffd.", 4096)
    cli(f"run outcome {run_id} succeeded", code=4)
    assert run_id in cli("run list a --state failed").stdout
