def test_a_one_off_is_explained_without_a_time_and_another_schedule_asks_for_one(cli, call):
    call("PUT", "/schedules/timer", {"recurrence": {"at": "2040-01-15T09:00:00"}, "zone": "Europe/Paris"})
    call("PUT", "/schedules/daily", {"recurrence": {"cron": "@daily"}})
    assert "2040-01-15T08:00:00Z; it is still to come" in cli("schedule explain timer").stdout
    assert "give one time" in cli("schedule explain daily", code=2).stderr
