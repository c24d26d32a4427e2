"""The demo tenant, made through the public API. Making it again adds nothing."""

from scheduler.localstack.demo_client import DemoClient
from scheduler.localstack.errors import LocalStackError
from scheduler.localstack.receiver import Receiver
from schemas.errors import NotFound

TENANT = "/v1/tenants/demo"
TARGET = f"{TENANT}/targets/receiver"


def put_demo(api: DemoClient, receiver: Receiver, endpoint: str) -> None:
    """Create the demo tenant. `endpoint` is the URL at which workers reach the receiver."""
    try:
        api.call("GET", TENANT)
    except NotFound:
        api.call("PUT", TENANT, {})
    heartbeat = {
        "description": "Puts an event on Kafka every three seconds",
        "recurrence": {"every": "PT3S"},
        "payload": {"greeting": "hello"},
    }
    api.call("PUT", f"{TENANT}/schedules/heartbeat", heartbeat)

    _put_verified_target(api, receiver, endpoint)
    webhook = {
        "description": "Sends a signed request to the demo's receiver every five seconds",
        "recurrence": {"every": "PT5S"},
        "target": "receiver",
    }
    api.call("PUT", f"{TENANT}/schedules/webhook", webhook)


def _put_verified_target(api: DemoClient, receiver: Receiver, endpoint: str) -> None:
    target = api.call("PUT", TARGET, {"kind": "http", "endpoint": endpoint})
    # A secret is shown only once and the receiver stores nothing, so a later start asks for a new one.
    receiver.secret = target.get("secret") or api.call("POST", f"{TARGET}/rotate", {"overlap_s": 0})["secret"]
    verdict = api.call("POST", f"{TARGET}/verify", {})
    if verdict["verification_error"]:
        raise LocalStackError(f"{endpoint} could not be verified: {verdict['verification_error']}")
