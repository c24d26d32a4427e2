def test_a_run_is_found_explained_and_counted(cli, tenant, api):
    cli("schedule create a --cron '0 9 1 1 *' --label owner=zoe")
    cli("schedule create b --cron '0 9 1 1 *'")
    run = cli.json("schedule run a --wait")
    cli("schedule run b --wait")
    day = run["scheduled_at"][:10]

    api.call("PUT", f"/v1/tenants/{tenant}-other", {})
    assert tenant in cli(f"run show {run['id']} --tenant {tenant}-other").stdout
    for label in ("owner", "'owner = zoe'"):
        assert [each["id"] for each in cli.json(f"run list --label {label}")["items"]] == [run["id"]]
        assert [each["name"] for each in cli.json(f"schedule list --label {label}")["items"]] == ["a"]
    assert cli.json("run list --target hook")["items"] == []
    assert [each["id"] for each in cli.json(f"tenant list {tenant[2:]}-O --status active")["items"]] == [
        f"{tenant}-other"
    ]

    assert "ran by hand" in cli(f"schedule explain a {day}").stdout
    assert len(cli.json("schedule explain a 2040-01-01 --to 2041-01-01")["items"]) == 2
    assert "no instant in this range" in cli("schedule explain a 2040-01-02").stdout

    assert cli(f"usage --from {day}").stdout.splitlines()[-1].split()[:2] == ["total", "2"]
    for flags in ("", "--all-tenants"):
        assert f"{tenant},{day},2,0,0,0,0,0" in cli(f"usage --from {day} --csv {flags}").stdout.splitlines()
    assert "--all-tenants" in cli("usage --tenant purged", code=3).stderr


def test_the_operator_acts_on_a_run_by_its_id_alone(cli, tenant, api):
    api.call("PUT", f"/v1/tenants/{tenant}-other", {})
    cli("schedule create a --cron '0 9 1 1 *' --completion reported")
    run = cli.json("schedule run a")
    cli(f"run cancel {run['id']} --tenant {tenant}-other", code=3)
    assert cli.having(tenant="").json(f"run cancel {run['id']}")["state"] == "cancelled"


def test_a_key_says_when_it_expires_and_is_named_for_what_it_did(cli):
    assert "90d" in cli("key create --expires 90", code=2).stderr
    made = cli("key create --expires 2040-01-01 --description deploys")
    assert "expires at 2040-01-01T23:59:59" in made.stderr
    deploys = cli.having(token=made.stdout.strip())
    deploys("schedule create a --cron '0 9 1 1 *'")
    started = deploys.json("schedule backfill a --from 2h --to 1h")

    assert started["created_by_name"] == "deploys"
    assert "by deploys" in cli(f"backfill show a {started['id']}").stdout
    assert "by deploys" in cli("schedule versions a").stdout
    for action in ("key", "key.create"):
        assert [entry["action"] for entry in cli.json(f"audit --action {action}")["items"]] == ["key.create"]
    assert "whole name" in cli("audit --actor deploy").stderr
