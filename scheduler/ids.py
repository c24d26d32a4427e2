"""The ids that Duecourse makes."""

import hashlib
import os
import re
import socket
import time
from datetime import UTC, datetime
from typing import NamedTuple

from schemas.errors import NotFound
from schemas.placement import tenant_hash

FIRST_ID = "00000000-0000-0000-0000-000000000000"
LAST_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"
SCHEDULED, BACKFILLED, FIRST_MANUAL = 0, 1, 2  # values of `fire.sequence`

_RUN_ID = re.compile(r"run_([0-9a-f]{32})([0-2][0-9a-f]{8})(0|[1-9a-f][0-9a-f]{0,6})")
_spare_digits: list[str] = []
os.register_at_fork(after_in_child=_spare_digits.clear)


def _dashed(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _random_digits() -> str:
    """Return 18 random hex digits. They are fetched in bulk, because a system call was most of an id's cost."""
    try:
        return _spare_digits.pop()
    except IndexError:
        first, *others = os.urandom(9 * 256).hex(" ", 9).split()
        _spare_digits.extend(others)
        return first


def new_id() -> str:
    """Return a version 7 UUID. These are in time order, so new ones are close together in an index."""
    random = _random_digits()
    return _dashed(f"{time.time_ns() // 1_000_000:012x}7{random[:3]}8{random[3:]}")


def new_trigger_id(tenant_id: str) -> str:
    """Return a version 8 UUID that starts with the tenant's hash.

    The due index then keeps a tenant's rows of one instant together, and the tick can step over them to the next
    tenant's without a second index.
    """
    ticks = f"{time.time_ns() // 10_000_000:010x}"
    return _dashed(f"{tenant_hash(tenant_id):08x}{ticks[:4]}8{ticks[4:7]}8{ticks[7:]}{os.urandom(6).hex()}")


def trigger_id_for_command(tenant_id: str, name: str, command_id: str, occurred_at: datetime) -> str:
    """Return an id like `new_trigger_id`'s that depends only on the command, so a restore does not change it."""
    ticks = f"{int(occurred_at.timestamp() * 100) % 2**40:010x}"
    digest = hashlib.sha256(f"{tenant_id} {name} {occurred_at.timestamp()} {command_id}".encode()).hexdigest()
    return _dashed(f"{tenant_hash(tenant_id):08x}{ticks[:4]}8{ticks[4:7]}8{digest[:15]}")


def last_id_of_tenant(trigger_id: str) -> str:
    """Return an id that sorts after every trigger id of the same tenant."""
    return trigger_id[:8] + LAST_ID[8:]


def id_range_of_tenant(tenant_id: str) -> tuple[str, str]:
    """Return the range of the tenant's trigger ids, which includes those of any tenant with the same hash."""
    first = f"{tenant_hash(tenant_id):08x}{FIRST_ID[8:]}"
    return first, last_id_of_tenant(first)


def run_id(trigger_id: str, instant: datetime, sequence: int) -> str:
    return f"run_{trigger_id.replace('-', '')}{int(instant.timestamp()):09x}{sequence:x}"


class RunKey(NamedTuple):
    """The primary key of `fire`."""

    tenant_id: str
    trigger_id: str
    scheduled_instant: datetime
    sequence: int

    @property
    def run_id(self) -> str:
        return run_id(self.trigger_id, self.scheduled_instant, self.sequence)


def parse_run_id(tenant_id: str, text: str) -> RunKey:
    match = _RUN_ID.fullmatch(text)
    if not match:
        raise NotFound("there is no run with that id")
    return RunKey(tenant_id, _dashed(match[1]), datetime.fromtimestamp(int(match[2], 16), UTC), int(match[3], 16))


def new_process_id() -> str:
    """Return an id that is short enough for a connection's `application_name`, and is never used twice."""
    host = "".join(char for char in socket.gethostname() if char.isascii() and (char.isalnum() or char in ".-"))
    return f"{host[:26]}:{os.getpid()}:{os.urandom(4).hex()}"
