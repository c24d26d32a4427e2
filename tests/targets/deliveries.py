from datetime import UTC, datetime

from scheduler.targets.sender import SendRequest
from scheduler.targets.signing import new_secret

SECRET = new_secret()
BODY = '{"type":"schedule.triggered","data":{"payload":"confidential ü"}}'.encode()


def delivery(endpoint, **changes):
    fields = {"tenant_id": "acme", "body": BODY, "timeout_s": 30, "secrets": (SECRET,)}
    return SendRequest(message_id="run-1", endpoint=endpoint, sent_at=datetime.now(UTC), **fields | changes)
