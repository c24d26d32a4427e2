import socket

import pytest

from tests.cli.shell import Shell, endpoint
from tests.support.processes import TOKEN


@pytest.fixture
def below_stack(service, tmp_path):
    (tmp_path / ".duecourse").mkdir()
    (tmp_path / ".duecourse/env").write_text(f"DUECOURSE_TOKEN={TOKEN}\nDUECOURSE_URL={service.url}\n")
    (tmp_path / "deep/down").mkdir(parents=True)
    return Shell(tmp_path / "deep/down")


def test_with_no_settings_it_says_what_to_set(bare):
    assert "set DUECOURSE_URL and DUECOURSE_TOKEN" in bare("schedule list", code=2).stderr


def test_a_local_stack_in_a_parent_folder_is_found(below_stack, service):
    assert below_stack.json("whoami")["url"] == service.url


def test_the_local_stacks_token_never_goes_to_another_url(below_stack):
    with endpoint(200) as other:
        assert "no token" in below_stack(f"whoami --url {other.url}", code=2).stderr
        below_stack.having(url=other.url)("whoami", code=2)
    assert other.requests == []


def test_a_redirect_is_not_followed_with_the_token(bare):
    with endpoint(200) as other, endpoint(302, [("Location", other.url)]) as first:
        assert "redirect" in bare(f"whoami --url {first.url} --token secret", code=7).stderr
    assert other.requests == []


def test_options_stand_at_any_level_and_beat_the_environment(bare, service, tenant):
    shell = bare.having(token="wrong", tenant="wrong")
    assert '"items": []' in shell(f"--url {service.url} --json schedule --token {TOKEN} list --tenant {tenant}").stdout


def test_a_key_needs_no_tenant_and_an_operator_of_several_is_shown_some(bare, cli, api, service, tenant):
    key = cli("key create --scope read").stdout.strip()
    reader = bare.having(url=service.url, token=key)
    [listed] = reader.json("key list")["items"]
    assert "may only read" in reader("schedule create a --every 1h", code=6).stderr
    cli(f"key revoke {listed['id']}")
    assert "DUECOURSE_TOKEN" in reader("whoami", code=6).stderr

    api.call("PUT", "/v1/tenants/0-first", {})
    refusal = bare.having(url=service.url, token=TOKEN)("schedule list", code=2).stderr
    assert "--tenant or DUECOURSE_TENANT: 0-first, " in refusal


def test_an_operator_needs_no_tenant_while_there_is_only_one(bare, service, serve, database_url):
    fresh = serve("api", service.settings | {"DUECOURSE_DATABASE_URL": database_url})
    operator = bare.having(url=fresh.url, token=TOKEN)
    assert "`duecourse tenant create NAME`" in operator("schedule list", code=2).stderr
    operator("tenant create only")
    assert operator.json("tenant show")["id"] == "only"


def test_a_server_that_does_not_listen_exits_with_7(bare):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach the API at {url}" in bare(f"whoami --url {url} --token t", code=7).stderr


def test_an_empty_flag_does_not_fall_back_to_the_environment(cli):
    assert "it is empty" in cli("schedule list --tenant ''", code=2).stderr


def test_a_name_cannot_turn_one_route_into_another(cli, call, tenant):
    assert "must be 1 to 128 letters" in cli("schedule delete ..", code=5).stderr
    assert call("GET", "")["id"] == tenant


def test_a_server_command_refuses_a_clients_option(bare):
    assert "does not take --token" in bare("--token t migrate", code=2).stderr
