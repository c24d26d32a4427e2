"""The settings that the processes of an installation must agree on, and where they do not."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from schemas.platform_events import MODELS

KEYS = "secret_keys"
# The first process to use one fixes it. A process that names another value is refused.
FIXED = ("events_topic", "dlq_topic", "platform_topic", "group_prefix", *(f"platform_type_{kind}" for kind in MODELS))
# A process may lengthen these, and only a command shortens them.
RETENTION = ("history_days", "audit_days")
# What any process has had. A run that needs it waits for such a process, until a command takes it away.
ABILITIES = ("egress_allow", "exec_commands")
RECORDED = (*RETENTION, *ABILITIES, *FIXED)


class ProcessRecord(NamedTuple):
    process_id: str
    roles: Sequence[str]
    settings: Mapping[str, Any]  # those that its roles use. Keys are given by id, and the first one writes.
    refusal: str | None = None

    @property
    def label(self) -> str:
        return f"{self.process_id} ({','.join(self.roles)})"


class Disagreement(NamedTuple):
    setting: str
    status: Literal["warning", "failed"]
    detail: str
    remedy: str


def variable(name: str) -> str:
    return f"DUECOURSE_{name.upper()}"


def unreadable_data(values_by_key: Mapping[str, int]) -> str | None:
    """Return why a process without these keys may not run."""
    for key_id, count in values_by_key.items():
        return (
            f"{variable(KEYS)} lacks the key {key_id}, which encrypts {count:,} stored values. Check it for a typo, "
            f"or add that key. Only if it is lost for good, run `duecourse secrets forget {key_id}`"
        )
    return None


def unreadable_by_others(writing_key: str, others: Sequence[ProcessRecord]) -> str | None:
    """Return why nothing may be encrypted with this key yet."""
    for other in others:
        if not other.refusal and writing_key not in other.settings.get(KEYS, [writing_key]):
            return (
                f"the first key of {variable(KEYS)} ({writing_key}) would write what the running process {other.label} "
                "cannot read; correct it, or to rotate keys give every process the new one as its last key first"
            )
    return None


def unused_for_writing(writing_key: str, others: Sequence[ProcessRecord]) -> str | None:
    """Return why stored values may not be moved to this key: no running process writes with it."""
    writers = [other for other in others if not other.refusal and KEYS in other.settings]
    if writers and all(other.settings[KEYS][0] != writing_key for other in writers):
        return (
            f"the first key of {variable(KEYS)} here is {writing_key}, but {writers[0].label} writes with "
            f"{writers[0].settings[KEYS][0]}; give this command the same setting as the running processes"
        )
    return None


def unreadable_from_others(key_ids: Collection[str], others: Sequence[ProcessRecord]) -> str | None:
    """Return why a process with these keys could not read what is written from now on."""
    for other in others:
        if not other.refusal and KEYS in other.settings and other.settings[KEYS][0] not in key_ids:
            return f"{variable(KEYS)} lacks the key {other.settings[KEYS][0]}, with which {other.label} writes"
    return None


def differs_from_fixed(settings: Mapping[str, Any], recorded: Mapping[str, Any]) -> Iterator[Disagreement]:
    for name in FIXED:
        if name in settings and settings[name] != recorded.get(name, settings[name]):
            detail = f"{variable(name)} is {settings[name]}, but this installation uses {recorded[name]}"
            remedy = f"correct it, or change the installation's with `duecourse installation set {name} VALUE`"
            yield Disagreement(name, "failed", detail, remedy)


def disagreements(recorded: Mapping[str, Any], processes: Sequence[ProcessRecord]) -> Iterator[Disagreement]:
    live = [process for process in processes if not process.refusal]
    for process in {(each.refusal, *each.roles): each for each in processes if each.refusal}.values():
        detail = f"{process.label} was refused: {process.refusal}"
        yield Disagreement("start", "warning", detail, "correct its settings")
    for process in live:
        for found in (*differs_from_fixed(process.settings, recorded), *_lacks(process.settings, recorded)):
            yield found._replace(detail=f"{process.label}: {found.detail}")
    for name in sorted({name for process in live for name in process.settings} - {*RECORDED}):
        by_value = {str(each.settings[name]): each.label for each in live if name in each.settings}
        if len(by_value) > 1:
            values = "; ".join(f"{value} in {label}" for value, label in by_value.items())
            remedy = "finish the rotation" if name == KEYS else "give every process the same"
            yield Disagreement(name, "warning", f"{variable(name)} differs: {values}", remedy)


def _lacks(settings: Mapping[str, Any], recorded: Mapping[str, Any]) -> Iterator[Disagreement]:
    for name in RETENTION:
        if name in settings and settings[name] != recorded.get(name):
            kept = f"keeps {recorded[name]} days" if name in recorded else "holds more than that, and drops nothing"
            detail = f"{variable(name)} is {settings[name]}, but the installation {kept}"
            yield Disagreement(name, "warning", detail, f"correct it, or run `duecourse installation set {name} DAYS`")
    for name in ABILITIES:
        if name in settings and (missing := sorted({*recorded.get(name, ())} - {*settings[name]})):
            detail = f"{variable(name)} lacks {', '.join(missing)}, so runs that need that wait for another worker"
            remedy = f"add it, or withdraw it with `duecourse installation set {name} LIST`"
            yield Disagreement(name, "failed", detail, remedy)
