import asyncio

from aiohttp import web

from tests.support.identity import CLIENT_ID, CLIENT_SECRET, PrivateCa, protected_api

CA = PrivateCa()


async def test_a_protected_api_on_a_granted_host_is_called_and_its_refusal_is_shown(cli, call):
    async def run(line, **options):
        return await asyncio.to_thread(cli, line, **options)

    tenant = call("GET", "")["id"]
    for field, pem in CA.tls().items():
        (cli.folder / field).write_text(pem.replace("\n", "\r\n"), encoding="utf-16")
    async with protected_api(CA.server_context(), script=[web.Response(status=400, text="no card\n\x1b[2J")]) as crm:
        await run(f"tenant update {tenant} --grant-host 127.0.0.1 --grant-host API.example.com")
        await run(
            f"target create crm {crm.url} --token-url {crm.url}/token --client-id {CLIENT_ID} --client-secret-file -"
            " --ca ca --client-cert client_cert --client-key client_key --max-inflight 5 --retry-status 409",
            stdin=f"{CLIENT_SECRET}\n",
        )
        updated = (await run("target update crm --rate-per-s 20")).stdout
        assert all(fact in updated for fact in ("oauth2, ca, client_cert", "at most 20 a", "at most 5", "409"))
        call("PUT", "/schedules/a", {"recurrence": {"cron": "@yearly"}, "target": "crm"})
        assert "  no card\n  \ufffd[2J\n" in (await run("schedule run a --wait", code=1)).stdout
    assert "400 Bad Request: no card" in cli("dlq list").stdout

    assert "--token-url" in cli("target update crm --scope all", code=2).stderr
    partial = cli("target update crm --unset auth --unset max-inflight --ca ca")
    target = call("GET", "/targets/crm")
    assert (target["credentials"], target["max_inflight"], "no client_cert." in partial.stderr) == (["ca"], None, True)
    cli(f"tenant update {tenant} --revoke-host 127.0.0.1:443", code=5)
    assert cli.json(f"tenant update {tenant} --revoke-host Api.Example.com.")["grants"]["hosts"] == ["127.0.0.1"]
