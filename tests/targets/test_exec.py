import asyncio
import signal
import subprocess
import sys

import psutil
import pytest
import uvloop

from scheduler.settings import ExecCommand
from scheduler.targets.exec_sender import ExecSender
from scheduler.targets.sender import SendResult
from tests.support.processes import CHECKOUT
from tests.support.waiting import eventually, wait_until
from tests.targets.deliveries import BODY, delivery

WORKER = """
import asyncio, sys
from tests.targets.test_exec import run
asyncio.run(run(sys.argv[2:], limit_s=float(sys.argv[1])))
"""


async def run(argv, limit_s=30, env=None, **changes):
    sender = ExecSender({"job": ExecCommand(argv=list(map(str, argv)), timeout_s=limit_s, env=env or {})})
    return await sender.send(delivery("job", **changes))


@pytest.fixture
def family(tmp_path):
    return Family(tmp_path / "pids")


class Family:
    """A command with a child, both deaf to SIGTERM."""

    def __init__(self, pid_file):
        self._pid_file = pid_file

    def argv(self, then):
        return ["sh", "-c", f'trap "" TERM; sleep 170 & echo $$ $! > "$0"; {then}', str(self._pid_file)]

    def pids(self):
        return [int(pid) for pid in self._pid_file.read_text().split()] if self._pid_file.exists() else []

    def ended(self):
        return len(self.pids()) == 2 and not any(map(is_running, self.pids()))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("run_loop", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_command_reads_the_whole_envelope_and_nothing_is_left_open(tmp_path, run_loop):
    async def deliver():
        descriptors = psutil.Process().num_fds()
        receipt = await run(["tee", tmp_path / "$HOME; in"], body=BODY * 5000)
        assert psutil.Process().num_fds() <= descriptors
        return receipt

    assert run_loop(deliver()) == SendResult("delivered")
    assert (tmp_path / "$HOME; in").read_bytes() == BODY * 5000


async def test_a_command_sees_only_its_own_environment_and_need_not_read_its_input(tmp_path, monkeypatch):
    monkeypatch.setenv("DUECOURSE_TOKEN", "confidential")
    receipt = await run(["sh", "-c", 'env > "$OUT"'], env={"OUT": str(tmp_path / "env")}, body=BODY * 5000)
    assert receipt.result == "delivered"
    assert "OUT=" in (tmp_path / "env").read_text()
    assert "DUECOURSE" not in (tmp_path / "env").read_text()


@pytest.mark.parametrize(
    ("argv", "error"),
    [
        (["sh", "-c", "cat >&2; exit 3"], "the command exited with status 3"),
        (["sh", "-c", "kill -9 $$"], "the command was ended by signal 9"),
        (["/no/such/program"], "the command could not be started: no such file or directory"),
    ],
)
async def test_a_failure_names_its_cause_and_quotes_no_output(argv, error):
    assert await run(argv) == SendResult("exit_status", error=error)


async def test_an_unregistered_command_is_rejected():
    assert (await ExecSender({}).send(delivery("job"))).result == "rejected"


@pytest.mark.parametrize("limits", [{"limit_s": 0.5}, {"timeout_s": 0.5}], ids=["the command's", "the delivery's"])
async def test_a_hanging_command_is_ended_with_its_children_at_the_shorter_limit(family, limits):
    receipt = await run(family.argv("wait"), **limits)
    assert receipt == SendResult("timeout", error="the command did not finish within 0.5 s, and was ended")
    await eventually(family.ended)


async def test_a_flooding_command_is_ended_with_its_children(family):
    assert "over 1 MiB of output" in (await run(family.argv("yes"))).error
    await eventually(family.ended)


async def test_a_child_that_holds_the_output_open_does_not_outlast_its_command(family):
    assert await run(family.argv("exit 0")) == SendResult("delivered")
    await eventually(family.ended)


async def test_cancelling_an_attempt_ends_the_command_with_its_children(family):
    attempt = asyncio.create_task(run(family.argv("wait")))
    await eventually(family.pids)
    attempt.cancel()
    with pytest.raises(asyncio.CancelledError):
        await attempt
    await eventually(family.ended, timeout=10)


@pytest.mark.parametrize(("fault", "limit_s"), [(signal.SIGKILL, 30), (signal.SIGSTOP, 1)], ids=["killed", "frozen"])
def test_a_command_does_not_outlive_its_limit_whatever_happens_to_the_worker(family, fault, limit_s):
    with subprocess.Popen([sys.executable, "-c", WORKER, str(limit_s), *family.argv("wait")], cwd=CHECKOUT) as worker:
        try:
            wait_until(family.pids)
            worker.send_signal(fault)
            wait_until(family.ended, timeout=10)
        finally:
            worker.kill()
