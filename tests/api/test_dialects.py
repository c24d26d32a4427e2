from tests.support.api import START, T

S = f"{T}/schedules/report"
BOTH_DAYS = "0 0 6 8-14 * TUE"


def fault(answer):
    return answer.refused(422)


async def test_the_text_and_its_dialect_are_stored_shown_and_published_as_written(api):
    recurrence = {"cron": "0 0  6 ? * 3#2 *", "dialect": "quartz"}
    saved = await api.put(S, {"recurrence": recurrence})
    assert (saved["recurrence"], saved["next_run_at"]) == (recurrence, "2027-01-12T06:00:00Z")
    assert (await api.patch(S, {"jitter_s": 5}))["recurrence"] == recurrence
    events = await api.sql("SELECT body FROM outbox")
    assert events and all('"dialect":"quartz"' in event["body"] for event in events)


async def test_an_unknown_dialect_is_refused_by_name(api):
    answer = await api.put(S, {"recurrence": {"cron": "@daily", "dialect": "jenkins"}})
    assert fault(answer).startswith("recurrence.dialect: 'jenkins' is not a dialect; use unix, spring")


async def test_six_new_fields_that_restrict_both_days_are_refused_with_both_readings(api):
    body = {"recurrence": {"cron": BOTH_DAYS}}
    for answer in (await api.put(S, body), await api.post("/v1/preview", body)):
        assert 'With unix or robfig: "At 06:00, on the 8th through 14th day of the month and also on' in fault(answer)
        assert 'With spring or ncrontab: "At 06:00, on the 8th through 14th day of the month when' in fault(answer)
    inside_any = {"recurrence": {"any": [{"cron": "0 6 8-14 * TUE"}, {"cron": BOTH_DAYS}]}}
    assert fault(await api.put(S, inside_any)).startswith("recurrence.any[1].dialect: a dialect is needed")
    assert (await api.put(S, {"recurrence": {"cron": BOTH_DAYS, "dialect": "unix"}})).status == 201


async def test_six_stored_fields_that_restrict_both_days_keep_their_reading_through_edits(api):
    await api.put(S, {"recurrence": {"cron": "0 0 6 * * *"}})
    await api.sql(f"UPDATE trigger_version SET recurrence = jsonb_build_object('cron', '{BOTH_DAYS}')")
    body = {"recurrence": {"cron": BOTH_DAYS}}

    assert (await api.put(S, body))["version"] == 1
    assert (await api.post(f"{T}/apply", {"schedules": [{"name": "report", **body}]})).status == 200
    edited = await api.patch(S, {"zone": "Europe/London"})
    assert (edited["recurrence"], edited["next_run_at"]) == (body["recurrence"], "2027-01-08T06:00:00Z")
    assert "is needed" in fault(await api.patch(S, {"recurrence": {"cron": "0 0 7 8-14 * TUE"}}))


async def test_an_interval_gets_its_anchor_once_and_a_rate_counts_from_its_start(api, clock):
    body = {"recurrence": {"cron": "@every 90m", "dialect": "robfig"}}
    anchor = (await api.put(S, body))["recurrence"]["anchor"]
    clock.advance(minutes=10)
    again = await api.put(S, body)
    assert (again["version"], again["recurrence"]["anchor"]) == (1, anchor)

    rate = {"recurrence": {"cron": "rate(5 hours)", "dialect": "aws"}, "starts_at": "2027-02-01T06:07:00Z"}
    assert (await api.put(f"{T}/schedules/rate", rate))["next_run_at"] == rate["starts_at"]
    assert (await api.post("/v1/preview", rate))["instants"][0] == rate["starts_at"]


async def test_an_aws_at_is_a_one_off_that_runs_once_under_its_name(live):
    api, world, _ = live
    past = {"recurrence": {"cron": "at(2020-01-01T00:00:00)", "dialect": "aws"}}
    assert fault(await api.put(S, past)).startswith("recurrence.cron: 2020-01-01T00:00:00Z is in the past")

    body = {"recurrence": {"cron": f"at({START:%Y-%m-%dT%H:%M:%S})", "dialect": "aws"}}
    await world.go(5)
    await api.put(S, body)
    await world.settle()
    assert len(await api.items(f"{S}/runs")) == 1
    await api.delete(S)
    assert "has run under this name already" in (await api.put(S, body))["warnings"][0]
