from tests.cli.shell import endpoint
from tests.support.identity import PrivateCa
from tests.support.waiting import wait_until


def choose(console, group, option):
    console.front.get_by_role("group", name=group).get_by_role("radio", name=option).check()


def test_credentials_and_limits_are_set_kept_and_removed(console):
    console.api.put("", {"grants": {"hosts": ["crm.example"]}})
    console.api.put("/targets/crm", {"kind": "http", "endpoint": "https://crm.example"})
    tls = PrivateCa().tls()
    console.enter("targets/crm")
    console.sees("The operator's grant of its host")
    console.press("Edit")
    choose(console, "OAuth 2.0 client credentials", "Add")
    choose(console, "Private CA and client certificate", "Add")
    entered = {"Token URL": "https://login.example", "Client id": "me", "Client secret": "hush", "Private CA": "ca.pem"}
    entered |= {"Client certificate": tls["client_cert"], "Client key": tls["client_key"]}
    entered |= {"Most attempts a second": "0.5", "Also retry these statuses": "409, 404"}
    for label, text in entered.items():
        console.fill(label, text)
    console.press("Save target")
    console.sees("Must be PEM text")
    console.fill("Private CA", tls["ca"])
    console.confirm("Save target")
    saved = console.api.get("/targets/crm")
    assert saved["credentials"] == ["oauth2", "ca", "client_cert"]
    assert (saved["rate_per_s"], saved["retry_statuses"]) == (0.5, [404, 409])

    console.press("Edit")
    console.confirm("Save target")
    assert console.api.get("/targets/crm") == saved
    console.press("Edit")
    choose(console, "OAuth 2.0 client credentials", "Remove")
    console.confirm("Save target")
    assert console.api.get("/targets/crm")["credentials"] == ["ca", "client_cert"]


def test_a_failed_answer_is_text_and_a_slowdown_is_explained_and_can_be_ended(console):
    with endpoint(429, [("Retry-After", "600")], b"<b>too many</b>") as busy:
        console.api.put("/targets/crm", {"kind": "http", "endpoint": busy.url, "verified": True})
        console.api.schedule("job", target="crm", attempt_budget=1)
        console.enter(f"runs/{console.api.run_until('job', 'failed')}")
        console.sees("<b>too many</b>")
        console.visit(f"runs/{console.api.run_until('job', 'pending')}")
        console.sees("Its target crm answered with Retry-After")
        console.visit("targets/crm")
        console.sees("Its runs wait until")
        console.press("End slowdown")
        wait_until(lambda: len(busy.requests) == 2)
