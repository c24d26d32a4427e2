"""The command line as a person."""

import stat

from scheduler.localstack.demo_client import DemoClient
from scheduler.localstack.ports import free_port
from tests.cli.shell import Shell
from tests.support.oidc import service_with
from tests.support.processes import TOKEN, http_status


def test_a_person_logs_in_works_in_their_own_name_and_logs_out(database_url, provider, serve, tmp_path):
    service = serve("api", service_with(provider, database_url))
    for tenant in ("acme", "globex"):
        DemoClient(service.url, TOKEN).call("PUT", f"/v1/tenants/{tenant}", {})
    provider.enrol("dee", "acme/writers", "globex/readers")
    cli, port = Shell(tmp_path, {"XDG_CONFIG_HOME": tmp_path, "HOME": tmp_path}).having(url=service.url), free_port()
    assert "duecourse login" in cli("whoami", code=2).stderr

    with cli.start(f"login --no-browser --port {port}") as login:
        back = provider.log_in(login.stderr.readline().split()[-1], "dee")
        assert http_status(f"http://127.0.0.1:{port}/?state=other&code=1") == 404
        assert http_status(back) == 200
        assert "as dee@example.com" in login.communicate(timeout=60)[0]
    (saved,) = tmp_path.glob("**/sessions/*")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600

    assert "choose a tenant with --tenant or DUECOURSE_TENANT: acme, globex" in cli("key list", code=2).stderr
    assert cli.json("key create --tenant acme --description ci --expires 2d")["expires_at"]
    bearer = cli.having(token=provider.token("eli", "acme/readers"))
    assert "dee@example.com" in bearer("audit --actor dee@example.com --since 1h").stdout

    token = saved.read_text()
    cli("logout")
    assert not saved.exists()
    assert "sign in again with `duecourse login`" in cli.having(token=token)("whoami", code=6).stderr
