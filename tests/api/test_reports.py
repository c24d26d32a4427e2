"""A job's report of failure is taken whatever text it holds."""

import json

from tests.support.api import T

S = f"{T}/schedules/job"
LONG = "Traceback " + "x" * 3_000_000 + " disk full"
CUT = LONG[:2048] + "\n[…]\n" + LONG[-2043:]
# The JSON string as it is sent, and the cause that is kept.
CAUSES = [
    (rb"a\u0000b", "a\ufffdb"),
    (rb"half \ud83d, whole \ud83d\ude00", "half \ufffd, whole 😀"),
    (b"caf\xe9", "caf\ufffd"),
    (b"one\n\ttwo\0\x1b[0m", "one\n\ttwo\ufffd\x1b[0m"),
    (("é" * 4096).encode(), "é" * 4096),
    (LONG.encode(), CUT),
]


async def test_a_failure_report_is_cleaned_and_cut_and_can_be_repeated(live):
    api, world, receiver = live
    await api.put(S, {"recurrence": {"cron": "0 0 * * *"}, "target": "hook", "completion": "reported"})
    for _ in CAUSES:
        await api.post(f"{S}/run")
    await world.go()
    for request, (sent, kept) in zip(receiver.requests, CAUSES, strict=True):
        job = api.using(request.data["report"]["token"])
        for _ in range(2):
            run = await job.post(f"{T}/runs/{request.id}/outcome", b'{"state": "failed", "cause": "%s"}' % sent)
            assert (run["state"], run["outcome"]["cause"]) == ("failed", kept)


async def test_the_rest_of_a_report_is_still_checked(api):
    await api.put(S, {"recurrence": {"cron": "0 0 * * *"}})
    outcome = f"{T}/runs/{(await api.post(f'{S}/run'))['id']}/outcome"
    for body in [{"state": "\ud800"}, {"state": "failed", "\ud800\0": 1}]:
        (await api.post(outcome, json.dumps(body).encode())).refused(422)
    (await api.post(outcome, b'{"state": "failed", "cause": "a"b"}')).refused(400)
