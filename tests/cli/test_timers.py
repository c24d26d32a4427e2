from datetime import UTC, datetime, timedelta


def test_in_sets_a_timer_from_flags_and_from_a_file(cli, call):
    def days_ahead(name):
        instant = datetime.fromisoformat(call("GET", f"/schedules/{name}")["recurrence"]["at"])
        return round((instant - datetime.now(UTC)) / timedelta(days=1))

    cli("schedule create a --in 14d")
    assert days_ahead("a") == 14
    cli("schedule update a --in P2D")
    assert days_ahead("a") == 2
    file = "schedules:\n  - name: b\n    recurrence: {in: 3d}\n"
    cli("apply -f -", stdin=file)
    assert days_ahead("b") == 3
    assert cli("apply -f -", stdin=file).stdout == "0 created, 0 updated, 0 deleted, 1 unchanged.\n"
    assert "2030-01-01T01:30:00Z" in cli("preview --in 90m --after 2030-01-01T00:00:00Z --json").stdout
