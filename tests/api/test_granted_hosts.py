from scheduler.localstack.receiver import Receiver
from tests.support.api import T

GRANTED, OTHER = "https://api.example.com/v2", "https://other.example.com/v2"


async def grant(api, *hosts):
    return (await api.put(T, {"grants": {"hosts": list(hosts)}}))["grants"]["hosts"]


async def put(api, name, url, **fields):
    return await api.put(f"{T}/targets/{name}", {"kind": "http", "endpoint": url, **fields})


async def states(api):
    return {each["name"]: each["verification_state"] for each in await api.items(f"{T}/targets")}


async def test_a_grant_verifies_old_and_new_targets_and_its_withdrawal_revokes_only_those(api):
    await put(api, "before", GRANTED)
    await put(api, "vouched", GRANTED, verified=True)
    await put(api, "other", OTHER)
    assert await grant(api, "API.example.com.", "api.example.com") == ["api.example.com"]
    assert (await put(api, "after", GRANTED))["verified_by_grant"]
    verified = {"before": "verified", "after": "verified", "vouched": "verified", "other": "pending"}
    assert await states(api) == verified
    await grant(api)
    await put(api, "after", GRANTED, timeout_s=3)
    assert await states(api) == verified | {"before": "revoked", "after": "revoked"}
    await grant(api, "api.example.com:443")
    assert await states(api) == verified
    actions = [each["action"] for each in await api.items(f"{T}/audit") if each["subject"] == "before"]
    assert actions == ["target.grant", "target.revoke", "target.grant", "target.create"]


async def test_a_move_off_the_granted_hosts_waits_and_a_move_onto_them_does_not(api):
    await grant(api, "api.example.com")
    await put(api, "hook", GRANTED, headers={"X-Key": "1"})
    away = await put(api, "hook", OTHER)
    assert (away["endpoint"], away["pending_endpoint"]) == (GRANTED, OTHER)
    await grant(api, "other.example.com")
    moved = await api.get(f"{T}/targets/hook")
    assert (moved["endpoint"], moved["verification_state"], moved["header_names"]) == (OTHER, "verified", [])
    assert (await put(api, "hook", f"{OTHER}/new"))["endpoint"] == f"{OTHER}/new"


async def test_only_the_operator_grants_and_only_to_one_tenant(api):
    user = api.using((await api.post(f"{T}/keys", {}))["key"])
    (await user.put(T, {"grants": {"hosts": ["api.example.com"]}})).refused(403)
    await api.put("/v1/tenants/other", {"grants": {"hosts": ["api.example.com"]}})
    assert (await put(user, "hook", GRANTED))["verification_state"] == "pending"
    assert (await api.put(T, {"grants": {"hosts": ["a.example", GRANTED]}})).refused(422).startswith("grants.hosts[1]")


async def test_a_granted_target_is_never_challenged_and_still_passes_the_address_check(live):
    api, world, receiver = live
    await grant(api, "127.0.0.1")
    await put(api, "crm", receiver.url)
    assert (await api.post(f"{T}/targets/crm/verify"))["verification_error"] is None
    await world.new_worker(egress_allow=())
    await world.put(cron="@yearly", target="crm")
    await world.run_now()
    await world.settle()
    [run] = await api.items(f"{T}/runs")
    assert (run["attempts"][0]["transport_result"], receiver.requests) == ("refused_address", [])


async def test_a_tenant_changes_the_method_or_body_of_a_vouched_target_only_while_its_host_is_granted(api):
    user = api.using((await api.post(f"{T}/keys", {}))["key"])
    await put(api, "hook", GRANTED, verified=True)
    for field, value in (("method", "DELETE"), ("body", "payload")):
        assert (await put(user, "hook", GRANTED, **{field: value})).refused(403).startswith(field)
    assert (await put(user, "hook", GRANTED, timeout_s=3))["method"] == "POST"
    assert (await put(user, "hook", f"{GRANTED}/new", method="DELETE"))["pending_method"] == "DELETE"
    assert (await put(api, "hook", GRANTED, method="PUT"))["method"] == "PUT"
    await grant(api, "api.example.com")
    assert (await put(user, "hook", GRANTED, method="DELETE"))["method"] == "DELETE"
    await grant(api)
    assert await states(api) == {"hook": "revoked"}


async def test_a_tenant_chooses_the_method_once_its_target_has_passed_a_challenge_at_that_url(live):
    api, _, _ = live
    user = api.using((await api.post(f"{T}/keys", {}))["key"])
    with Receiver("127.0.0.1", 0, lambda _: None) as endpoint:
        url = f"http://127.0.0.1:{endpoint.port}"
        endpoint.secret = (await put(api, "crm", url, verified=True))["secret"]
        assert (await user.post(f"{T}/targets/crm/verify"))["verification_error"] is None
    assert (await put(user, "crm", url, method="PUT"))["method"] == "PUT"
    await put(api, "crm", OTHER, verified=True)
    (await put(user, "crm", OTHER, method="PUT")).refused(403)
