import re
import socket
import subprocess
import sys

from scheduler.localstack.ports import free_port
from tests.end_to_end.client import Client
from tests.support.processes import CHECKOUT
from tests.support.waiting import wait_until


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_receiver_in_the_docs_is_verified_and_gets_runs_through_a_rotation(serve, settings):
    (code,) = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/targets.md").read_text(), re.DOTALL)
    api, port = Client(serve("api,worker", settings).url), free_port()
    api.call("PUT", "acme", {})
    secret = api.call("PUT", "acme/targets/hook", {"kind": "http", "endpoint": f"http://127.0.0.1:{port}"})["secret"]
    env = {"SECRET": secret, "PORT": str(port)}
    with subprocess.Popen([sys.executable, "-c", code], env=env, stdout=subprocess.PIPE, text=True) as receiver:
        try:
            wait_until(lambda: listening(port))
            assert api.call("POST", "acme/targets/hook/verify")["verification_state"] == "verified"
            api.call("POST", "acme/targets/hook/rotate")
            api.call("PUT", "acme/schedules/job", {"recurrence": {"every": "PT1S"}, "target": "hook", "payload": 7})
            assert receiver.stdout.readline() == "job 7\n"
        finally:
            receiver.kill()
