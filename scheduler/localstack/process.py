"""A child process with a log, which a later start can recognise and stop.

A child runs in a session of its own, so that Ctrl-C reaches only us and we choose the order of the shutdown. It
therefore outlives a parent that is killed. To find it again, the child inherits a lock on its pid file: while that
lock is held the pid is still the child's, and after a crash or a reboot a stale file can never name a stranger.
"""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from scheduler.localstack.account import Account
from scheduler.localstack.errors import LocalStackError
from scheduler.localstack.files import try_lock

Command = Sequence[str | Path]

STOP_TIMEOUT_S = 20
START_TIMEOUT_S = 120
_POLL_S = 0.05
_LOG_TAIL_BYTES = 16 * 1024
_LARGEST_KEPT_LOG_BYTES = 16 * 1024 * 1024


class Process:
    """A child process, with `NAME.log` and `NAME.pid` in `folder`. It can be launched again once it has ended."""

    def __init__(self, name: str, folder: Path, stop_signal: signal.Signals = signal.SIGTERM) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._pid_file = folder / f"{name}.pid"
        self._stop_signal = stop_signal
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def left_behind(self) -> bool:
        """Tell whether a process that another parent started is still running."""
        return self._child is None and self._is_locked()

    @property
    def pid(self) -> int:
        if self._child is None:
            raise LocalStackError(f"{self.name} has not been started")
        return self._child.pid

    def launch(self, command: Command, env: Mapping[str, str] | None = None, account: Account | None = None) -> None:
        """Start the command, after stopping any earlier one."""
        self.stop()
        self.log.parent.mkdir(parents=True, exist_ok=True)
        if self.log.exists() and self.log.stat().st_size > _LARGEST_KEPT_LOG_BYTES:
            self.log.replace(self.log.with_suffix(".log.old"))
        self._pid_file.touch(mode=0o600)
        with self._pid_file.open("rb") as lock, self.log.open("ab") as log:
            if not try_lock(lock):
                raise LocalStackError(f"an earlier {self.name} still runs and has locked {self._pid_file}")
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                umask=0o022,
                cwd="/" if account else None,
                user=account.uid if account else None,
                group=account.gid if account else None,
                extra_groups=[] if account else None,
            )
            self._pid_file.write_text(str(self._child.pid))

    def run(self, command: Command, env: Mapping[str, str] | None = None, account: Account | None = None) -> None:
        """Run the command to a successful end. An interruption kills it."""
        try:
            self.launch(command, env, account)
            if self._child is not None and self._child.wait() != 0:
                raise self.failure("failed")
        finally:
            self.kill()

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not ready():
            if not self.running:
                raise self.failure("did not start")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {START_TIMEOUT_S} s")
            time.sleep(_POLL_S)

    def send_signal(self, number: signal.Signals) -> None:
        """Signal the process and all its descendants, as a freeze or a crash of its machine would."""
        pid = self._live_pid()
        if pid is None:
            return
        with suppress(psutil.NoSuchProcess):
            leader = psutil.Process(pid)
            if number != signal.SIGCONT:
                leader.suspend()  # or it could fork a child that we miss
            for member in leader.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(number)
            leader.send_signal(number)
            if number != signal.SIGSTOP:
                leader.resume()

    def stop(self) -> None:
        """End the process, or the one that a killed parent left behind: politely, and then by force."""
        pid = self._live_pid()
        if pid is not None:
            self.send_signal(signal.SIGCONT)
            with suppress(ProcessLookupError):
                os.kill(pid, self._stop_signal)
            self._wait_for_end()
        self.kill()

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
        self._wait_for_end()

    def failure(self, what: str) -> LocalStackError:
        return LocalStackError(f"{self.name} {what}: {self._last_complaint()} (see {self.log})")

    def _live_pid(self) -> int | None:
        if self._child is not None:
            return self._child.pid if self.running else None
        recorded = self._pid_file.read_text() if self._is_locked() else ""
        return int(recorded) if recorded.isdigit() else None

    def _is_locked(self) -> bool:
        try:
            with self._pid_file.open("rb") as lock:
                return not try_lock(lock)
        except FileNotFoundError:
            return False

    def _wait_for_end(self) -> None:
        deadline = time.monotonic() + STOP_TIMEOUT_S
        while (self.running or self._is_locked()) and time.monotonic() < deadline:
            time.sleep(_POLL_S)

    def _last_complaint(self) -> str:
        with self.log.open("rb") as log:
            log.seek(max(self._log_start, self.log.stat().st_size - _LOG_TAIL_BYTES))
            lines = [line.strip() for line in log.read().decode(errors="replace").splitlines() if line.strip()]
        for marker in ("duecourse: ", "Caused by", "FATAL", "Exception", "ERROR", "error"):
            for line in lines:
                if marker in line:
                    return line.removeprefix("duecourse: ")[:400]
        return lines[-1][:400] if lines else "it wrote nothing"
