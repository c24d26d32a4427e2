"""An `Idempotency-Key` belongs to the schedule that it was used on, not to its name."""

import hashlib

import pytest

from tests.support.api import START, T

S = f"{T}/schedules/job"
MINUTELY = {"recurrence": {"cron": "* * * * *"}}
KEY = {"Idempotency-Key": "once"}
RANGE = {"from": "2027-01-05T08:00:00Z", "to": "2027-01-05T08:10:00Z"}


@pytest.mark.parametrize(("action", "body"), [("run", {}), ("backfills", RANGE)])
async def test_a_key_replays_until_another_schedule_takes_the_name(api, action, body):
    async def send():
        reply = await api.post(f"{S}/{action}", body, headers=KEY)
        return reply["id"], "Idempotent-Replayed" in reply.headers

    await api.put(S, MINUTELY)
    first, _ = await send()
    await api.patch(S, {"description": "edited"})
    assert await send() == (first, True)
    await api.delete(S)
    assert await send() == (first, True)

    await api.put(S, MINUTELY)
    second, replayed = await send()
    assert (second != first, replayed) == (True, False)
    assert await send() == (second, True)


async def test_a_key_as_the_first_release_stored_it_still_replays(api):
    await api.put(S, MINUTELY)
    run = await api.post(f"{S}/run")
    fingerprint = hashlib.sha256(b'["/v1/tenants/acme/schedules/job/run",{"scheduled_at":null}]').digest()
    await api.sql(
        """INSERT INTO idempotency_key (tenant_id, key, fingerprint, status, response, created_at)
           VALUES ('acme', 'once', %s, 201, %s, %s)""",
        *(fingerprint, run.text, START),
    )
    assert (await api.post(f"{S}/run", headers=KEY))["id"] == run["id"]
