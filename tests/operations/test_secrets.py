"""Nothing private is stored or logged in the clear, and a key can be retired."""

import asyncio
import base64

from standardwebhooks import Webhook

from tests.operations.operating import (
    YEARLY,
    all_ready,
    api_of,
    blocks,
    created,
    only_line,
    reaches,
    run_now,
    settings_for,
    shell,
)
from tests.support.api import T
from tests.support.processes import SECRET_KEYS, run_duecourse
from tests.support.receiver import receiving
from tests.support.waiting import eventually

NEW_KEY = "the-key-that-takes-over-0123456789abcdef"


def spellings(secret):
    """As text, and as a `bytea` column would hold its text or its key bytes."""
    text = secret.removeprefix("whsec_")
    key_bytes = [base64.b64decode(text).hex()] if text != secret else []
    return [text, text.encode().hex(), *key_bytes]


def revealed(secrets, text):
    return [name for name, secret in secrets.items() if any(each in text for each in spellings(secret))]


def test_with_the_outbox_drained_a_dump_holds_no_secret(aftermath):
    assert revealed(aftermath.secrets, aftermath.dump) == []
    # The search does find what is stored in the clear, in a text column and in a binary one.
    assert revealed({"text": "ops@acme.example", "binary": "not JSON"}, aftermath.dump) == ["text", "binary"]


def test_the_debug_log_of_all_roles_holds_no_secret_even_after_failures(aftermath):
    log = aftermath.process.log()
    assert revealed(aftermath.secrets, log) == []
    assert '"level": "debug"' in log and "CheckViolation" in log


async def test_after_a_rotation_by_the_runbook_the_old_key_can_go(database_url, kafka_servers, topics, serve, tmp_path):
    settings = settings_for(database_url, kafka_servers, topics)
    process = serve("api,worker", settings)
    async with api_of(process) as api, receiving() as receiver:
        await created(api, T, {})
        hook = {"kind": "http", "endpoint": receiver.url, "headers": {"X-Api-Key": "kept"}, "verified": True}
        secrets = [(await created(api, f"{T}/targets/hook", hook))["secret"]]
        secrets.append((await api.post(f"{T}/targets/hook/rotate", {}))["secret"])
        job = {"recurrence": YEARLY, "target": "hook", "completion": "reported", "payload": "first"}
        await created(api, f"{T}/schedules/job", job)
        transaction = await run_now(api, "job")
        old_token = (await eventually(lambda: receiver.requests))[0].data["report"]["token"]
        assert (await api.post(f"{T}/targets/hook/hold"))["held"]
        await created(api, f"{T}/schedules/edited", job | {"completion": "delivery"})
        waiting = await run_now(api, "edited")
        await api.patch(f"{T}/schedules/edited", {"payload": "second"})
        tenant_key = (await api.post(f"{T}/keys", {}))["key"]

        both = settings | {"DUECOURSE_SECRET_KEYS": f"{NEW_KEY},{SECRET_KEYS}"}
        assert "cannot read" in only_line(run_duecourse("secrets", "reencrypt", settings=both))
        for ring in (f"{SECRET_KEYS},{NEW_KEY}", f"{NEW_KEY},{SECRET_KEYS}"):
            process.settings["DUECOURSE_SECRET_KEYS"] = ring
            await asyncio.to_thread(process.restart)

        too_soon = run_duecourse("secrets", "reencrypt", settings=settings | {"DUECOURSE_SECRET_KEYS": NEW_KEY})
        assert (too_soon.returncode, too_soon.stderr.count("no key in DUECOURSE_SECRET_KEYS decrypts it")) == (1, 7)
        (scanner,) = blocks("runbook.md", "Rotating keys", "sh")
        assert shell(scanner, both, tmp_path).splitlines() == ["Re-encrypted 7 values.", "Re-encrypted 0 values."]

        await asyncio.to_thread(process.stop)
        process.settings["DUECOURSE_SECRET_KEYS"] = NEW_KEY
        await all_ready(process.launch())

        versions = await api.items(f"{T}/schedules/edited/versions")
        assert [version["payload"] for version in versions] == ["second", "first"]
        await api.post(f"{T}/targets/hook/release")
        await reaches(api, waiting, "succeeded")
        request = receiver.requests[-1]
        assert (request.data["payload"], request.headers["x-api-key"]) == ("first", "kept")
        for secret in secrets:
            assert Webhook(secret).verify(request.body, request.headers)["type"] == "schedule.triggered"

        # A token dies with the key that signed it, and a tenant's key does not.
        (await api.using(old_token).post(f"{transaction}/outcome", {"state": "succeeded"})).refused(401)
        assert (await api.using(tenant_key).post(f"{transaction}/outcome", {"state": "succeeded"}))[
            "state"
        ] == "succeeded"


def test_reencrypting_without_keys_names_the_setting(database_url):
    result = run_duecourse("secrets", "reencrypt", settings={"DUECOURSE_DATABASE_URL": database_url})
    assert only_line(result) == "duecourse: DUECOURSE_SECRET_KEYS is not set"
