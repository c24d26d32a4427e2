"""What a handler receives and returns."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from typing import Any

import orjson
from aiohttp import web
from pydantic import BaseModel

from scheduler.api.access import Authenticator
from scheduler.api.bodies import MemoryBudget
from scheduler.api.caller import Caller
from scheduler.api.cpu_debts import CpuDebts
from scheduler.api.limiters import TenantLimiter
from scheduler.api.metering import CpuQueue, RequestMeter
from scheduler.api.request_slots import COSTLY_SLOTS, ORDINARY_SLOTS, RequestSlot, SlotPools
from scheduler.api.write_groups import WriteGroups
from scheduler.operations.transactions import Resources, TenantTransaction, existing_tenant, tenant_transaction
from scheduler.settings import Settings
from scheduler.storage.database import Connection
from scheduler.storage.keep_alive import keep_alive
from scheduler.targets.http_sender import HttpSender
from schemas.api.definition import Definition
from schemas.errors import DuecourseError
from schemas.times import format_instant, format_time

POOL_SIZE = ORDINARY_SLOTS + COSTLY_SLOTS + 2  # The last two are for looking up keys.
# After this wait, a request releases its locks and starts again. Otherwise a frozen API could be granted a lock long
# after it froze, and only from then on would it count as stalled.
LOCK_WAIT_S = 2
CSV = "text/csv"
MAX_FILE_READERS = 2  # processes that read `.ics` files


class ApiContext:
    """The settings, clients and limiters that all requests of one process share."""

    def __init__(self, settings: Settings, resources: Resources) -> None:
        self.settings = settings
        self.resources = resources
        self.authenticator = Authenticator(settings, resources)
        self.sender = HttpSender(settings.egress_allow)
        self.writes = TenantLimiter(1)
        self.schedule_puts: WriteGroups[tuple[RequestContext, Definition], Response | DuecourseError]
        self.schedule_puts = WriteGroups(self.writes)
        self.reads = TenantLimiter(POOL_SIZE // 4)
        self.reports = TenantLimiter(POOL_SIZE // 4)
        self.verifications = TenantLimiter(8)
        self.previews = TenantLimiter(1)
        self.calendar_files = TenantLimiter(1)
        self.file_readers = asyncio.Semaphore(MAX_FILE_READERS)
        self.debts = CpuDebts()
        self.cpu_queue = CpuQueue()
        self.memory = MemoryBudget(self.debts)
        self.slots = SlotPools(self.debts)


@dataclass(frozen=True)
class RequestContext:
    """A request whose caller is authorised, and whose path is well formed."""

    api: ApiContext
    request: web.Request
    caller: Caller
    meter: RequestMeter

    @property
    def resources(self) -> Resources:
        return self.api.resources

    @property
    def tenant_id(self) -> str:
        return self.request.match_info["tenant"]

    @property
    def name(self) -> str:
        return self.request.match_info["name"]

    @property
    def id(self) -> str:
        return self.request.match_info["id"]

    def slot(self) -> RequestSlot:
        return RequestSlot(self.api.slots, self.meter)

    @asynccontextmanager
    async def read_connection(self) -> AsyncIterator[Connection]:
        async with (
            self.api.reads.take(self.tenant_id),
            self.slot() as slot,
            self.resources.database.connection() as conn,
            slot.restartable(),
        ):
            if self.caller.is_operator:  # a key is proof that its tenant exists
                await existing_tenant(conn, self.tenant_id)
            yield conn

    @asynccontextmanager
    async def tenant_transaction(self, *, create: bool = False) -> AsyncIterator[TenantTransaction]:
        async with (
            self.api.writes.take(self.tenant_id),
            self.slot() as slot,
            tenant_transaction(self.resources, self.tenant_id, self.caller.actor, create=create) as tx,
            slot.restartable(),
        ):
            self.meter.keep_alive = partial(keep_alive, tx.conn)
            try:
                yield tx
            finally:
                self.meter.keep_alive = None


@dataclass(frozen=True)
class Response:
    body: BaseModel | orjson.Fragment | None = None  # a fragment is a response that was stored as JSON
    status: int = 200
    etag: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    csv: str | None = None  # in place of `body`

    def to_http(self) -> web.Response:
        headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", **self.headers}
        if self.etag:
            headers["ETag"] = f'"{self.etag}"'
        if self.status == 204:
            return web.Response(status=204, headers=headers)
        if self.csv is not None:
            return web.Response(status=self.status, text=self.csv, content_type=CSV, headers=headers)
        body = to_json(self.body)
        return web.Response(status=self.status, body=body, content_type="application/json", headers=headers)


def to_json(body: BaseModel | orjson.Fragment | None) -> bytes:
    """Serialise a response's model. A field that was not set is left out, and an `orjson.Fragment` stays as it is."""
    return orjson.dumps(body, default=_fields_that_are_set)


def _fields_that_are_set(model: BaseModel) -> dict[str, Any]:
    keys, given = _json_keys(type(model)), model.model_fields_set
    return {keys[name]: value for name, value in vars(model).items() if name in given}


@cache
def _json_keys(model: type[BaseModel]) -> dict[str, str]:
    return {name: each.alias or name for name, each in model.model_fields.items()}


NO_CONTENT = Response(status=204)


def time_or_null(moment: datetime | None) -> str | None:
    return format_time(moment) if moment else None


def instant_or_null(instant: datetime | None) -> str | None:
    return format_instant(instant) if instant else None
