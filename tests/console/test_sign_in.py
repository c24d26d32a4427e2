"""People sign in at a real provider, through a proxy that puts the console under a prefix."""

import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

import psycopg
import pytest
from playwright.sync_api import expect

from tests.console import chromium
from tests.console.conftest import REFUSAL
from tests.console.rig import Api, Console
from tests.support.oidc import OidcProvider, service_with
from tests.support.processes import Serve
from tests.support.servers import new_database

pytestmark = chromium.TIME_LIMIT


class Proxy(BaseHTTPRequestHandler):
    """Sends each request below /due to the next of the server's `backends`."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        url = next(self.server.backends) + self.path.removeprefix("/due")
        request = urllib.request.Request(url, body, dict(self.headers), method=self.command)
        try:
            answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            self.send_response_only(answer.status)
            for header in answer.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.read())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward


class ProxyServer(ThreadingHTTPServer):
    request_queue_size = 128


@pytest.fixture(scope="module")
def site(postgres_url, template_database_url, oidc_package, tmp_path_factory):
    """The console's address, its provider and its database."""
    with ProxyServer(("127.0.0.1", 0), Proxy) as proxy, new_database(postgres_url, template_database_url) as database:
        url = f"http://127.0.0.1:{proxy.server_port}/due"
        with OidcProvider(oidc_package, f"{url}/") as provider:
            options = "api", service_with(provider, database), tmp_path_factory.mktemp("serve")
            with Serve(*options).launch() as one, Serve(*options).launch() as other:
                proxy.backends = cycle([one.wait_ready().url, other.wait_ready().url])
                threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
                for tenant in ("acme", "globex"):
                    Api(f"{url}/v1/tenants/{tenant}").put("", {})
                yield url, provider, database
                proxy.shutdown()


@pytest.fixture
def console(browser, site):
    url, faults = site[0], []

    def on_message(message):
        if message.type == "error" and message.location["url"].startswith(url) and not REFUSAL.match(message.text):
            faults.append(message.text)

    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.on("console", on_message)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        yield Console(context.new_page(), url, "acme", Api(f"{url}/v1/tenants/acme"))
    assert faults == []


def log_in(page, login):
    page.locator("[name=login]").fill(login)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def sign_in(console, login, path=""):
    console.page.goto(f"{console.url}/#/{path}")
    console.press("Sign in with 127.0.0.1")
    log_in(console.page, login)


def test_a_person_chooses_among_their_tenants_is_named_in_the_audit_trail_and_signs_out(console, site):
    page, (_, provider, database) = console.page, site
    provider.enrol("ann", "acme/writers", "globex/readers")
    sign_in(console, "ann")
    console.sees("Your tenants", "h1")
    assert page.url == f"{console.url}/#/your-tenants"
    console.press("globex")
    console.sees("Read-only access", ".identity")
    expect(page.get_by_role("link", name="New schedule")).to_have_count(0)

    page.locator("a.tenant").click()
    console.press("acme")
    console.sees("Write access", ".identity")
    console.visit("keys")
    console.press("New key")
    console.fill("Expires", "2999-01-01 00:00")
    console.press("Create key")
    console.take_secret()
    console.api.schedule("by-the-operator")
    console.visit("audit")
    console.fill("By", "ann@example.com")
    expect(page.locator("tbody tr")).to_have_count(1)
    console.sees("ann@example.com", "tbody")

    with page.expect_response("**/v1/sign-out"):
        page.get_by_role("button", name="Sign out").click()
    with psycopg.connect(database) as conn:
        assert conn.execute("SELECT name FROM person_session WHERE name LIKE 'ann%'").fetchall() == []
    console.press("Sign in with 127.0.0.1")
    expect(page.locator("[name=login]")).to_be_visible()


def test_typed_work_outlasts_the_end_of_a_session(console, site):
    page, (_, provider, database) = console.page, site
    provider.enrol("bob", "acme/writers")
    sign_in(console, "bob", "t/acme/new-schedule")
    console.sees("New schedule", "h1")
    console.fill("Name", "typed-before-the-end")
    with psycopg.connect(database) as conn:
        conn.execute("UPDATE person_session SET expires_at = now()")
    page.get_by_role("button", name="Create schedule").dispatch_event("click")
    console.sees("What you typed is still here", "dialog")

    with page.expect_popup() as opened:
        console.press("Sign in with 127.0.0.1")
    with opened.value.expect_event("close"):
        opened.value.get_by_role("button", name="Continue").click()
    expect(page.locator("dialog")).to_have_count(0)
    expect(console.field("Name")).to_have_value("typed-before-the-end")
    console.press("Create schedule")
    console.sees("typed-before-the-end", "h1")
    assert console.api.get("/audit")["items"][0]["actor_name"] == "bob@example.com"


def test_a_person_with_no_mapping_is_told_so_and_an_answer_from_elsewhere_is_ignored(console, site):
    provider = site[1]
    provider.enrol("eve", "canteen")
    sign_in(console, "eve")
    console.sees("You are eve@example.com, but no rule gives you a role or a tenant")

    provider.enrol("max", "sre")
    console.page.goto(provider.log_in(Api(console.url).post("/v1/sign-in/start")["url"], "max"))
    console.sees("That sign-in was not started in this tab")


def test_a_lost_answer_to_create_key_makes_no_second_key(console):
    console.enter("keys")
    console.press("New key")
    console.fill("Description", "asked for twice")
    console.lose_answer("POST", "/keys")
    console.press("Create key")
    console.sees("It may have gone through", "dialog")
    console.press("Create key")
    assert console.take_secret().startswith("dck_")
    assert [key["description"] for key in console.api.get("/keys")["items"]].count("asked for twice") == 1
