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
