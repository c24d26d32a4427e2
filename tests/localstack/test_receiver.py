import hashlib
import hmac
import json
from datetime import UTC, datetime
from http.client import HTTPConnection

import pytest
from standardwebhooks import Webhook

from scheduler.localstack.ports import free_port
from scheduler.localstack.receiver import Receiver
from tests.support.processes import TOKEN, run_duecourse

SECRET = "whsec_c2VjcmV0LXRoYXQtdGhlLXRlc3RzLXNoYXJl"
CHALLENGE = json.dumps({"type": "target.verify", "data": {"challenge": "abc"}})


@pytest.fixture
def receiver():
    with Receiver("127.0.0.1", 0, print) as running:
        running.secret = SECRET
        yield running


def post(receiver, body, secret=SECRET, **headers):
    now = datetime.now(UTC)
    headers["webhook-id"] = "run-1"
    headers["webhook-timestamp"] = str(int(now.timestamp()))
    headers["webhook-signature"] = Webhook(secret).sign("run-1", now, body)
    connection = HTTPConnection("127.0.0.1", receiver.port, timeout=10)
    connection.request("POST", "/", body, headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_a_signed_challenge_is_answered(receiver):
    assert post(receiver, CHALLENGE) == (200, hmac.new(SECRET.encode(), b"abc", hashlib.sha256).hexdigest())


def test_a_request_signed_with_another_secret_is_refused(receiver):
    assert post(receiver, CHALLENGE, secret="whsec_b3RoZXI=") == (401, "bad signature")


def test_a_request_that_comes_before_the_secret_is_asked_to_try_again(receiver):
    receiver.secret = None

    assert post(receiver, CHALLENGE)[0] == 503


def test_an_oversized_request_is_refused_unread(receiver):
    assert post(receiver, "", **{"Content-Length": str(2**20 + 1)})[0] == 413


def test_the_demo_command_says_in_one_line_that_the_api_is_down():
    url = f"http://127.0.0.1:{free_port()}"

    finished = run_duecourse("demo", settings={"DUECOURSE_URL": url, "DUECOURSE_TOKEN": TOKEN})

    assert finished.returncode == 1
    (line,) = finished.stderr.splitlines()
    assert line.startswith(f"duecourse: the API at {url} does not answer")
