"""The audit trail names people, on real servers and a real provider."""

from urllib.parse import urlsplit

from scheduler.api.handlers.bulk import SMALL_JOB
from tests.cli.shell import Shell
from tests.end_to_end.client import Client
from tests.support.oidc import service_with
from tests.support.waiting import wait_until

TEAM_SIZE = SMALL_JOB + 1  # too many for the request itself, so a worker acts in the person's name


def test_the_audit_trail_names_who_paused_a_team_who_undid_it_and_who_copied_the_tenant(
    serve, settings, database_url, provider, tmp_path
):
    client = Client(serve("api,worker", settings | service_with(provider, database_url)).url)
    for tenant in ("acme", "copy"):
        client.call("PUT", tenant, {})
    team = {"recurrence": {"cron": "0 0 1 1 *"}, "labels": {"team": "billing"}}
    items = [team | {"name": f"job-{n}"} for n in range(TEAM_SIZE)]
    client.call("POST", "acme/apply", {"calendars": [{"name": "office"}], "schedules": items})

    def session_of(login, *groups):
        provider.enrol(login, *groups)
        started = client.call("POST", f"{client.url}/v1/sign-in/start")
        back = {"flow": started["flow"], "callback": urlsplit(provider.log_in(started["url"], login)).query}
        return client.call("POST", f"{client.url}/v1/sign-in/finish", back)["token"]

    def in_bulk(token, **body):
        job = client.call("POST", "acme/bulk", body, token)
        client.call("POST", f"{client.url}/v1/sign-out", token=token)
        wait_until(lambda: client.call("GET", f"acme/bulk/{job['id']}")["state"] == "done")

    cli = Shell(tmp_path).having(url=client.url, token=session_of("cleo", "acme/readers", "copy/writers"))

    def actions(tenant, login):
        entries = cli.json(f"audit --tenant {tenant} --actor {login}@example.com --limit 0")["items"]
        assert {entry["actor_name"] for entry in entries} == {f"{login}@example.com"}
        return [entry["action"] for entry in entries]

    in_bulk(session_of("paula", "acme/writers"), action="pause", select={"labels": team["labels"]}, reason="INC-7")
    in_bulk(session_of("ulric", "sre"), action="resume", select={"pause_reason": "INC-7"})
    (tmp_path / "acme.yaml").write_text(cli("export --all --tenant acme").stdout)
    cli("apply -f acme.yaml --tenant copy")

    assert actions("acme", "paula").count("schedule.pause") == TEAM_SIZE
    assert actions("acme", "ulric").count("schedule.resume") == TEAM_SIZE
    copied = actions("copy", "cleo")
    assert (copied.count("schedule.create"), len([each for each in copied if "calendar" in each])) == (TEAM_SIZE, 1)
