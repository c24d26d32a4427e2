"""Admitting a process to the installation, and changing the settings that the database records for all."""

import hashlib
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from scheduler.decisions.installation import shared_settings
from scheduler.decisions.installation.shared_settings import ABILITIES, FIXED, KEYS, RETENTION, ProcessRecord
from scheduler.key_ring import KeyRing
from scheduler.settings import Settings
from scheduler.storage import audit, clock_state, installation
from scheduler.storage.database import Connection
from schemas.errors import Misconfigured, NotFound
from schemas.vocabulary import SYSTEM_ACTOR

log = logging.getLogger(__name__)

_SERVERS = "kafka_bootstrap_servers"
_USED_BY = {
    "api": (KEYS, "token", "history_days", "egress_allow", "api_rate_limit"),
    "worker": (
        KEYS,
        *RETENTION,
        *ABILITIES,
        "events_topic",
        "outbox_limit",
        "outbox_limit_bytes",
        "report_url",
        _SERVERS,
    ),
    "commands": (KEYS, "history_days", "commands_topic", "group_prefix", _SERVERS),
    "relay": ("events_topic", "dlq_topic", _SERVERS),
    "streams": (*(name for name in FIXED if name not in ("events_topic", "dlq_topic")), _SERVERS),
}
_HISTORY_FROM = "history_from"  # older runs were dropped under a shorter retention
_LONGEST_HISTORY = timedelta(days=3650)
_DROPPED_WITHIN = timedelta(days=2)  # history goes a whole day at a time


def shown(settings: Settings, name: str) -> Any:
    """Return a setting as the database records it, which never reveals a secret."""
    if name == KEYS:
        return KeyRing(settings.key_ring()).ids
    if name == "token":
        return hashlib.pbkdf2_hmac("sha256", settings.operator_token().encode(), b"duecourse", 20_000, 2).hex()
    if name == "report_url" and not settings.report_url:
        return "that of DUECOURSE_URL" if settings.url else "missing"  # each process may name its own API
    value = getattr(settings, name)
    if name == _SERVERS and value:
        return ",".join(sorted(server.strip() for server in value.split(",")))
    return sorted(map(str, value)) if name in ABILITIES else value


def described(process_id: str, roles: Collection[str], settings: Settings) -> ProcessRecord:
    return ProcessRecord(
        process_id, list(roles), {name: shown(settings, name) for role in roles for name in _USED_BY[role]}
    )


def completed(settings: Settings, recorded: Mapping[str, Any]) -> Settings:
    """Return the settings, with the installation's names and retention wherever this process sets none."""
    unset = {*FIXED, *RETENTION} - settings.model_fields_set
    return settings.model_copy(update={name: recorded[name] for name in unset & recorded.keys()})


def history_kept(recorded: Mapping[str, Any], now: datetime, own: timedelta) -> timedelta:
    """Return how far back the history is complete."""
    if _HISTORY_FROM not in recorded:
        return timedelta(days=recorded["history_days"]) if "history_days" in recorded else own
    kept = timedelta(days=recorded["history_days"]) if "history_days" in recorded else _LONGEST_HISTORY
    return min(kept, now - datetime.fromisoformat(recorded[_HISTORY_FROM]))


async def join(conn: Connection, process: ProcessRecord, now: datetime) -> None:
    """Record the process and what it adds to the installation, or raise `Misconfigured` if it may not run."""
    try:
        async with conn.transaction():
            await installation.lock(conn)
            recorded = await installation.settings(conn)
            for found in shared_settings.differs_from_fixed(process.settings, recorded):
                raise Misconfigured(f"{found.detail}; {found.remedy}")
            changes = await _additions(conn, process, recorded, now)
            if KEYS in process.settings:
                changes[KEYS] = await _keys_with(conn, process, recorded.get(KEYS, ()))
            await _record(conn, changes, recorded, SYSTEM_ACTOR, now, process.process_id)
            await installation.forget_processes(conn)
            await installation.announce(conn, process)
    except Misconfigured as refusal:
        await installation.announce(conn, process._replace(refusal=str(refusal)))
        raise
    for name in RETENTION:
        if name in recorded and changes.get(name, 0) > recorded[name]:
            log.warning(
                f"{shared_settings.variable(name)} lengthened the installation's {recorded[name]} to {changes[name]}"
            )
    for found in shared_settings.disagreements(recorded | changes, [process]):
        log.warning(f"{found.detail}; {found.remedy}")


async def admit_writing_key(conn: Connection, key_id: str, actor: str, now: datetime) -> None:
    """Record that a command is about to encrypt with this key, or raise if the running processes disagree."""
    async with conn.transaction():
        await installation.lock(conn)
        others = await installation.processes(conn)
        if refusal := shared_settings.unreadable_by_others(key_id, others) or shared_settings.unused_for_writing(
            key_id, others
        ):
            raise Misconfigured(refusal)
        recorded = await installation.settings(conn)
        await _record(conn, {KEYS: sorted({*recorded.get(KEYS, ()), key_id})}, recorded, actor, now)


async def require_all_keys(conn: Connection, key_ring: KeyRing) -> None:
    """Raise if `key_ring` lacks a key that is in use. A value that cannot be decrypted is then no proof of damage."""
    if lacking := {*(await installation.settings(conn)).get(KEYS, ())} - {*key_ring.ids}:
        raise Misconfigured(f"{shared_settings.variable(KEYS)} lacks the key {min(lacking)}, which other processes use")


async def forget_key(conn: Connection, key_id: str, actor: str, now: datetime) -> int:
    """Let processes start without a lost key, and return how many stored values that leaves unreadable."""
    async with conn.transaction():
        await installation.lock(conn)
        recorded = await installation.settings(conn)
        if key_id not in (known := recorded.get(KEYS, ())):
            raise NotFound(f"the installation has no key {key_id}; it has {', '.join(known) or 'none'}")
        for process in await installation.processes(conn):
            if not process.refusal and key_id in process.settings.get(KEYS, ()):
                raise Misconfigured(f"the key {key_id} is not lost: the running process {process.label} has it")
        await _record(conn, {KEYS: [each for each in known if each != key_id]}, recorded, actor, now)
        return (await installation.values_by_key(conn, [key_id])).get(key_id, 0)


async def change(conn: Connection, name: str, value: Any, actor: str, now: datetime) -> None:
    """Set a recorded setting. Nothing else shortens retention, renames a topic or withdraws an ability."""
    async with conn.transaction():
        await installation.lock(conn)
        recorded = await installation.settings(conn)
        await _record(conn, {name: value}, recorded, actor, now)
        if name == "egress_allow":
            await installation.note_ranges_known(conn)
        state, _ = await clock_state.read(conn)
        if name in RETENTION and state.follows_long_gap(now):  # the operator has just said what may go
            await clock_state.swap(conn, state, replace(state, gap_from=None, gap_to=None))


async def _keys_with(conn: Connection, process: ProcessRecord, recorded: Sequence[str]) -> list[str]:
    """Return the keys in use once the process runs. A key that encrypts nothing any more is left out."""
    key_ids = process.settings[KEYS]
    others = [other for other in await installation.processes(conn) if other.process_id != process.process_id]
    lacking = {*recorded} - {*key_ids}
    if refusal := (
        shared_settings.unreadable_data(await installation.values_by_key(conn, lacking) if lacking else {})
        or shared_settings.unreadable_from_others(key_ids, others)
        or shared_settings.unreadable_by_others(key_ids[0], others)
    ):
        raise Misconfigured(refusal)
    return sorted({*recorded, key_ids[0]} - lacking)


async def _additions(
    conn: Connection, process: ProcessRecord, recorded: Mapping[str, Any], now: datetime
) -> dict[str, Any]:
    own = process.settings
    changes = {name: own[name] for name in FIXED if name in own}
    changes |= {name: sorted({*recorded.get(name, ()), *own[name]}) for name in ABILITIES if own.get(name)}
    for name, find_oldest in zip(
        RETENTION, (installation.oldest_history, installation.oldest_audit_entry), strict=True
    ):
        if name in own and name in recorded:
            changes[name] = max(own[name], recorded[name])
        elif name in own:
            # A first value that would drop stored data is not recorded, and so nothing is dropped.
            oldest = await find_oldest(conn)
            if oldest is None or now - oldest <= timedelta(days=own[name]) + _DROPPED_WITHIN:
                changes[name] = own[name]
            elif name == "history_days":
                await installation.record(conn, _HISTORY_FROM, oldest)
    return changes


async def _record(
    conn: Connection,
    changes: Mapping[str, Any],
    recorded: Mapping[str, Any],
    actor: str,
    now: datetime,
    process_id: str | None = None,
) -> None:
    for name, value in changes.items():
        if value == (prior := recorded.get(name)):
            continue
        if name == "history_days" and prior and value > prior:
            oldest = await installation.oldest_history(conn)
            if oldest and now - oldest >= timedelta(days=prior):
                await installation.record(conn, _HISTORY_FROM, oldest)
        await installation.record(conn, name, value)
        detail = {"value": value, "process": process_id}
        await audit.write(conn, [installation.audit_entry(actor, "installation.set", now, name, prior, detail)])
