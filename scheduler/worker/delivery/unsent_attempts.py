"""Taking back the attempts that only this worker's settings prevented, so that their runs wait for another worker."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from scheduler.decisions.run import Run
from scheduler.ids import RunKey
from scheduler.metrics import ATTEMPTS_DEFERRED
from scheduler.operations import run_writer
from scheduler.operations.transactions import Transaction
from scheduler.storage import attempts, installation
from scheduler.targets.delivery import Receipt
from scheduler.targets.egress import ranges_that_allow
from scheduler.targets.resolver import refused_addresses
from scheduler.worker.capabilities import Capabilities
from scheduler.worker.delivery.senders import PreparedAttempt

log = logging.getLogger(__name__)

AttemptKey = tuple[RunKey, int]


class UnsentAttempts:
    def __init__(self, capabilities: Capabilities) -> None:
        self._fitness = capabilities
        self._refused: dict[AttemptKey, list[str]] = {}  # the addresses or the command that this worker may not use

    async def send(self, flight: PreparedAttempt) -> Receipt:
        """Send an attempt, and remember what it was refused. Each call needs a task of its own."""
        run, addresses = flight.attempt.run, list[str]()
        refused_addresses.set(addresses)
        receipt = await flight.sender.send(flight.delivery)
        if receipt.result == "refused_address":
            self._refused[run.key, run.attempt_count] = addresses
        elif receipt.result == "rejected" and run.version.spec.action == "exec":
            self._refused[run.key, run.attempt_count] = [flight.delivery.endpoint]
        return receipt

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
            wanted = _abilities_for(run, needed, recorded)
            if not wanted and run.version.spec.target_id in older_than_record:
                wanted = frozenset(needed)  # the process that has the range may be yet to start
            if wanted:
                deferred[run.key, run.attempt_count] = run
                self._note(run, wanted)
                run.attempt_count -= 1
                run.wait_until(now)
        await attempts.delete(tx.conn, deferred)
        await run_writer.save_transitions(tx, list(deferred.values()), now)
        ATTEMPTS_DEFERRED.inc(len(deferred))
        return set(deferred)

    def forget(self, recorded: Iterable[AttemptKey]) -> None:
        for key in recorded if self._refused else ():
            self._refused.pop(key, None)

    def _note(self, run: Run, wanted: frozenset[str]) -> None:
        target_id = run.version.spec.target_id or ""
        if self._fitness.may_try(target_id):
            setting = "DUECOURSE_EXEC_COMMANDS" if run.version.spec.action == "exec" else "DUECOURSE_EGRESS_ALLOW"
            extra = {"tenant_id": run.version.tenant_id, "target_id": target_id, "lacks": sorted(wanted)}
            log.warning(f"runs wait for another worker, because this one's {setting} lacks what they need", extra=extra)
        self._fitness.note_lack(target_id, wanted)


def _abilities_for(run: Run, refused: Sequence[str], recorded: Mapping[str, Any]) -> frozenset[str]:
    """Return the installation's ranges or commands that would have allowed the attempt."""
    if run.version.spec.action == "exec":
        return frozenset(refused).intersection(recorded.get("exec_commands", ()))
    return ranges_that_allow(refused, recorded.get("egress_allow", ()))
