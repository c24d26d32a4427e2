"""Taking back the attempts that only this worker's settings prevented, so that their runs wait for another worker."""

import logging
from collections.abc import Iterable, Sequence
from datetime import datetime

from scheduler.decisions.run import Run
from scheduler.ids import RunKey
from scheduler.metrics import ATTEMPTS_DEFERRED
from scheduler.operations import run_writer
from scheduler.operations.transactions import Transaction
from scheduler.storage import attempts, installation
from scheduler.targets.registry import KINDS
from scheduler.targets.sender import SendResult
from scheduler.worker.capabilities import Capabilities
from scheduler.worker.delivery.senders import PreparedAttempt

log = logging.getLogger(__name__)

AttemptKey = tuple[RunKey, int]


class UnsentAttempts:
    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities
        self._refused: dict[AttemptKey, tuple[str, ...]] = {}  # what the allowlist lacks for each attempt

    async def send(self, prepared: PreparedAttempt) -> SendResult:
        """Send an attempt, and remember if this worker's allowlist prevented it."""
        run = prepared.attempt.run
        result = await prepared.sender.send(prepared.request)
        if result.disallowed:
            self._refused[run.key, run.attempt_count] = result.disallowed
        return result

    async def take_back(self, tx: Transaction, runs: Sequence[Run], now: datetime) -> set[AttemptKey]:
        """Undo the refused attempts of these locked runs that another process could make, and return them."""
        refused = [
            run
            for run in (runs if self._refused else ())
            if run.phase == "sending" and not run.stop_cause and (run.key, run.attempt_count) in self._refused
        ]
        if not refused:
            return set()
        recorded = await installation.settings(tx.conn)
        target_ids = {run.version.spec.target_id for run in refused if run.version.spec.target_id}
        older_than_record = await installation.may_need_unrecorded_range(tx.conn, target_ids)
        deferred = {}
        for run in refused:
            needed = self._refused[run.key, run.attempt_count]
            kind = KINDS[run.version.spec.action]
            setting = kind.allowlist_setting or ""
            wanted = kind.entries_that_allow(needed, recorded.get(setting, ()))
            if not wanted and run.version.spec.target_id in older_than_record:
                wanted = frozenset(needed)  # the process that has the range may be yet to start
            if wanted:
                deferred[run.key, run.attempt_count] = run
                self._note_lack(run, f"DUECOURSE_{setting.upper()}", wanted)
                run.take_back_attempt(now)
        await attempts.delete(tx.conn, deferred)
        await run_writer.save_transitions(tx, list(deferred.values()), now)
        ATTEMPTS_DEFERRED.inc(len(deferred))
        return set(deferred)

    def forget(self, recorded: Iterable[AttemptKey]) -> None:
        for key in recorded if self._refused else ():
            self._refused.pop(key, None)

    def _note_lack(self, run: Run, setting: str, wanted: frozenset[str]) -> None:
        target_id = run.version.spec.target_id or ""
        if self._capabilities.may_try(target_id):
            extra = {"tenant_id": run.version.tenant_id, "target_id": target_id, "lacks": sorted(wanted)}
            log.warning(f"runs wait for another worker, because this one's {setting} lacks what they need", extra=extra)
        self._capabilities.note_lack(target_id, wanted)
