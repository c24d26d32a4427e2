"""The service as a test sets it up through the API, and the console as a user sees it."""

import json
import urllib.error
import urllib.request
from dataclasses import dataclass, replace

from playwright.sync_api import Page, expect

from tests.support.processes import TOKEN
from tests.support.waiting import wait_until

YEARLY = {"cron": "0 9 1 1 *"}

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Api:
    """Calls as the operator. Paths start below `base`."""

    base: str

    def at(self, path):
        return replace(self, base=self.base + path)

    def text(self, method, path="", body=None):
        """A body that is a text is sent as it is."""
        data = None if body is None else (body if isinstance(body, str) else json.dumps(body)).encode()
        request = urllib.request.Request(self.base + path, data, {"Authorization": f"Bearer {TOKEN}"}, method=method)
        try:
            with _direct.open(request, timeout=60) as response:
                return response.read().decode()
        except urllib.error.HTTPError as refusal:
            with refusal:
                raise AssertionError(f"{method} {path}: {refusal.read().decode()}") from None

    def call(self, method, path, body=None):
        return json.loads(self.text(method, path, body))

    def get(self, path=""):
        return self.call("GET", path)

    def put(self, path, body):
        return self.call("PUT", path, body)

    def post(self, path, body=None):
        return self.call("POST", path, body or {})

    def schedule(self, name, **definition):
        return self.put(f"/schedules/{name}", {"recurrence": YEARLY} | definition)

    def target(self, name, receiver):
        body = {"kind": "http", "endpoint": f"http://127.0.0.1:{receiver.port}/", "verified": True}
        receiver.secret = self.put(f"/targets/{name}", body)["secret"]

    def run_until(self, name, state):
        """Starts a run, and gives its id once it is in that state."""
        run_id = self.post(f"/schedules/{name}/run")["id"]
        wait_until(lambda: self.get(f"/runs/{run_id}")["state"] == state)
        return run_id


@dataclass
class Console:
    page: Page
    url: str
    tenant: str
    api: Api  # below the tenant

    def sign_in(self, token, path=""):
        self.page.goto(f"{self.url}/#/{path}")
        self.fill("Token", token)
        self.press("Sign in")
        expect(self.page.locator(".shell h1")).to_be_visible()

    def enter(self, path, scope="write"):
        """Signs in with a new key of the tenant, at one of its pages."""
        self.sign_in(self.api.post("/keys", {"scope": scope})["key"], f"t/{self.tenant}/{path}")

    def visit(self, path):
        """A path that starts with a slash is outside the tenant."""
        heading = self.page.locator("h1").element_handle()
        self.page.goto(f"{self.url}/#{path}" if path.startswith("/") else f"{self.url}/#/t/{self.tenant}/{path}")
        heading.wait_for_element_state("hidden")

    @property
    def front(self):
        """The topmost dialog, or else the page."""
        dialogs = self.page.locator("dialog[open]")
        return dialogs.last if dialogs.count() else self.page.locator("main")

    def field(self, label):
        return self.front.get_by_label(label, exact=True)

    def fill(self, label, text):
        self.field(label).fill(text)

    def press(self, name):
        front = self.front
        either = front.get_by_role("button", name=name, exact=True).or_(
            front.get_by_role("link", name=name, exact=True)
        )
        either.first.click()

    def confirm(self, name):
        """Presses a dialog's button, and waits until the dialog has done its work."""
        dialog = self.page.locator("dialog[open]").last.element_handle()
        self.press(name)
        dialog.wait_for_element_state("hidden")

    def sees(self, text, within="body"):
        expect(self.page.locator(within)).to_contain_text(text, use_inner_text=True)

    def sees_state(self, state):
        self.sees(state, ".page-header .title")

    def lose_answer(self, method, ending):
        """The next such request that is no dry run reaches the server, and its answer is lost."""

        def lose(route):
            if route.request.method != method or "dry_run" in route.request.url:
                return route.fallback()
            route.fetch()
            route.abort()
            return self.page.unroute(f"**{ending}", lose)

        self.page.route(f"**{ending}", lose)

    def take_secret(self):
        secret = self.page.locator(".secret-value").inner_text()
        expect(self.page.locator("dialog")).to_have_count(1)
        self.confirm("I have saved it")
        return secret
