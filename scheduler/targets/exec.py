"""The `exec` kind: a command that the operator has registered on the workers, and granted."""

from typing import TYPE_CHECKING

from scheduler.targets.kind import Kind
from scheduler.targets.sender import Sender

if TYPE_CHECKING:
    from scheduler.settings import Settings

_SLOTS_PER_COMMAND = 12


class ExecKind(Kind):
    name = "exec"
    grant = "command"
    bodies = ("envelope",)
    default_timeout_s = max_timeout_s = 3600
    gets_report_token = True
    waits_for_job = True
    stopped_by_cancel = True
    allowlist_setting = "exec_commands"

    def slots(self, payload_bytes: int) -> int:
        return _SLOTS_PER_COMMAND  # a process costs more than any payload

    def new_sender(self, settings: "Settings") -> Sender:
        from scheduler.targets.exec_sender import ExecSender

        return ExecSender(settings.exec_commands)
