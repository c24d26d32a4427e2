"""Each module gets one real `serve` and one Chromium. Each test gets a tenant and a browser profile of its own."""

import re
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from scheduler.localstack.receiver import Receiver
from tests.console import chromium
from tests.console.rig import Api, Console
from tests.support.kafka import new_topics
from tests.support.processes import Serve, service_settings
from tests.support.servers import new_database

PATIENCE_MS = 30_000
# Chromium logs each refusal of the API, and the console shows those to the user.
REFUSAL = re.compile(r"Failed to load resource: (the server responded with a status of 4|net::ERR_(INTERNET|FAILED))")


@pytest.fixture(scope="module")
def service(postgres_url, template_database_url, kafka_servers, tmp_path_factory):
    with new_database(postgres_url, template_database_url) as database_url, new_topics(kafka_servers) as topics:
        settings = service_settings(database_url, kafka_servers, topics, egress_allow="127.0.0.1/32")
        with Serve("api,worker,relay", settings, tmp_path_factory.mktemp("serve")) as process:
            yield process.start()


@pytest.fixture(scope="module")
def browser():
    # Not for the session: while Playwright runs, its event loop keeps async tests from starting theirs.
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, chromium.launch(playwright) as started:
        yield started


@pytest.fixture
def console(browser, service):
    """Fails its test on any script error, logged error, breach of the content policy or request to another host."""
    tenant = f"tenant-{uuid.uuid4().hex[:8]}"
    api = Api(f"{service.url}/v1/tenants/{tenant}")
    api.put("", {})
    faults = []

    def on_message(message):
        refused = "/v1/" in message.location["url"] and REFUSAL.match(message.text)
        if message.type == "error" and not refused:
            faults.append(message.text)

    def on_request(request):
        if not request.url.startswith((service.url, "data:")):
            faults.append(request.url)

    with browser.new_context(timezone_id="Europe/Paris", viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", on_message)
        page.on("request", on_request)
        page.on("pageerror", lambda error: faults.append(error.stack))
        yield Console(page, service.url, tenant, api)
    assert faults == []


@pytest.fixture
def deliveries():
    return []


@pytest.fixture
def receiver(deliveries):
    """An endpoint that checks signatures. While its `secret` is None, it answers 503."""
    with Receiver("127.0.0.1", 0, deliveries.append) as started:
        yield started
