"""Running a registered command, with the message as its standard input.

Each command runs in a process group of its own, led by a small guard process. The guard kills the group when its
pipe from the worker closes or the time is up, so a command ends even if the worker is killed or frozen. Until we
reap the guard its id cannot be reused, so our own kill never hits a stranger's group. The attempt ends when the
command exits, and whatever it left behind in the group ends with it.
"""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping

from scheduler.settings import ExecCommand
from scheduler.targets.sender import Sender, SendRequest, SendResult

MAX_OUTPUT_BYTES = 1024 * 1024
_CLEAN_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
_GUARD = """
import _signal, posix, select, sys
for number in (_signal.SIGHUP, _signal.SIGINT, _signal.SIGTERM):
    _signal.signal(number, _signal.SIG_IGN)
select.select([0], [], [], float(sys.argv[1]))
posix.killpg(0, _signal.SIGKILL)
"""
_FIRST_POLL_S, _SLOWEST_POLL_S = 0.001, 0.05
_REAP_WITHIN_S = 1.0


class ExecSender(Sender):
    def __init__(self, commands: Mapping[str, ExecCommand]) -> None:
        self._commands = commands
        self._running: set[_Execution] = set()
        self._starting = asyncio.Lock()

    def timeout_for(self, endpoint: str, timeout_s: float) -> float:
        command = self._commands.get(endpoint)
        return min(timeout_s, command.timeout_s) if command else timeout_s

    async def send(self, request: SendRequest) -> SendResult:
        command = self._commands.get(request.endpoint)
        if command is None:
            reason = f"no command named {request.endpoint!r} is registered on this worker"
            return SendResult("rejected", error=reason, disallowed=(request.endpoint,))
        limit_s = max(0.0, self.timeout_for(request.endpoint, request.timeout_s))
        execution = _Execution(request.body or b"", limit_s)
        self._running.add(execution)
        try:
            # A start blocks the loop for a moment, so a burst gets one start for each iteration of the loop.
            async with asyncio.timeout(limit_s), self._starting:
                await asyncio.sleep(0)
                execution.start(command)
            return await execution.result()
        except TimeoutError:
            return SendResult("timeout", error=f"the command could not be started within {limit_s:.4g} s")
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "its arguments or environment are not valid"
            return SendResult("exit_status", error=f"the command could not be started: {cause.lower()}")
        finally:
            self._running.discard(execution)
            await execution.end()

    async def close(self) -> None:
        for execution in self._running:
            execution.kill()


class _Execution:
    """One start of a command. It uses `subprocess`, because uvloop's processes cannot join a given group."""

    def __init__(self, stdin: bytes, limit_s: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._limit_s = limit_s
        self._deadline = self._loop.time() + limit_s
        self._unwritten = memoryview(stdin)
        self._output_bytes = 0
        self._processes: list[subprocess.Popen[bytes]] = []  # the guard, then the command
        self._stdin_open = contextlib.ExitStack()
        self._pipes_open = contextlib.ExitStack()

    def start(self, command: ExecCommand) -> None:
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        guard_argv = [sys.executable, "-I", "-S", "-c", _GUARD, str(max(0, self._deadline - self._loop.time()))]
        guard = subprocess.Popen(guard_argv, stdin=pipe, stdout=nowhere, stderr=nowhere, env={}, process_group=0)
        self._processes.append(guard)
        assert guard.stdin is not None
        self._pipes_open.enter_context(guard.stdin)

        process = subprocess.Popen(
            command.argv,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            env=_CLEAN_ENVIRONMENT | command.env,
            process_group=guard.pid,
        )
        self._processes.append(process)
        assert process.stdin is not None and process.stdout is not None
        stdin = self._stdin_open.enter_context(process.stdin).fileno()
        stdout = self._pipes_open.enter_context(process.stdout).fileno()
        os.set_blocking(stdin, False)
        os.set_blocking(stdout, False)
        self._loop.add_writer(stdin, self._feed, stdin)
        self._stdin_open.callback(self._loop.remove_writer, stdin)
        self._loop.add_reader(stdout, self._drain, stdout)
        self._pipes_open.callback(self._loop.remove_reader, stdout)

    async def result(self) -> SendResult:
        status = await self._exit_of(self._processes[-1], self._deadline)
        if self._output_bytes > MAX_OUTPUT_BYTES:
            return SendResult("exit_status", error="the command wrote over 1 MiB of output, and was ended")
        if status == 0:
            return SendResult("delivered")
        if status is None or (status == -signal.SIGKILL and self._loop.time() >= self._deadline - _FIRST_POLL_S):
            return SendResult(
                "timeout", error=f"the command did not finish within {self._limit_s:.4g} s, and was ended"
            )
        if status < 0:
            return SendResult("exit_status", error=f"the command was ended by signal {-status}")
        return SendResult("exit_status", error=f"the command exited with status {status}")

    def kill(self) -> None:
        # Some systems refuse to signal a group in which only zombies are left.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if self._processes:
                os.killpg(self._processes[0].pid, signal.SIGKILL)
        # The command itself may have left the group.
        for process in self._processes[1:]:
            with contextlib.suppress(PermissionError):
                process.kill()

    async def end(self) -> None:
        self.kill()
        self._stdin_open.close()
        self._pipes_open.close()
        deadline = self._loop.time() + _REAP_WITHIN_S
        for process in self._processes:
            await self._exit_of(process, deadline)

    async def _exit_of(self, process: subprocess.Popen[bytes], deadline: float) -> int | None:
        pause_s = _FIRST_POLL_S
        while process.poll() is None and (left_s := deadline - self._loop.time()) > 0:
            await asyncio.sleep(min(pause_s, left_s))
            pause_s = min(2 * pause_s, _SLOWEST_POLL_S)
        return process.returncode

    def _feed(self, stdin: int) -> None:
        try:
            self._unwritten = self._unwritten[os.write(stdin, self._unwritten) :]
        except BlockingIOError:
            return
        except OSError:  # a command need not read its input
            self._unwritten = memoryview(b"")
        if not self._unwritten:
            self._stdin_open.close()

    def _drain(self, stdout: int) -> None:
        try:
            count = len(os.read(stdout, 64 * 1024))
        except BlockingIOError:
            return
        self._output_bytes += count
        if self._output_bytes > MAX_OUTPUT_BYTES:
            self.kill()
        if count == 0 or self._output_bytes > MAX_OUTPUT_BYTES:
            self._loop.remove_reader(stdout)
