"""The platform: it suspends, bars and restores tenants, and sends stale events among the fresh ones."""

import asyncio
import itertools
import random
import time
from datetime import UTC, datetime

from tests.faults.history import Block, Standing
from tests.faults.population import GOVERNED
from tests.faults.rig import PATIENCE_S
from tests.support.waiting import eventually


class Governor:
    def __init__(self, publisher, client, history):
        self._publisher = publisher
        self._client = client
        self._history = history
        self._random = random.Random(f"{history.seed}/platform")
        self._versions = dict.fromkeys(GOVERNED, 0)
        self._last_ms = 0

    async def work(self, stop):
        first, second = GOVERNED
        await asyncio.gather(
            self._govern(first, [self._suspend, self._disable, self._suspend], stop),
            self._govern(second, [self._exceed, self._suspend, self._disable], stop),
        )

    async def _govern(self, tenant, blocks, stop):
        """A block's time counts from when the API shows it. Otherwise a lagging consumer would apply none."""

        async def comes_to_be(blocked):
            async def is_so():
                return stop.is_set() or bool((await self._client.call("GET", path))[1]["barred"]) == blocked

            await eventually(is_so, 2 * PATIENCE_S, what=f"the {'start' if blocked else 'end'} of a block of {tenant}")
            return not stop.is_set()

        path = f"/v1/tenants/{tenant}"
        self._restore(tenant)
        for number, block in enumerate(itertools.cycle(blocks)):
            if not await comes_to_be(blocked=False):
                return
            block(tenant)
            if not await comes_to_be(blocked=True):
                self._restore(tenant)
                return
            seen_at = time.time()
            await asyncio.sleep(self._random.uniform(0, 4) if number else 4)
            self._history.blocks.append(Block(tenant, seen_at, time.time()))
            self._restore(tenant)
            await asyncio.sleep(self._random.uniform(0, 1))
            self._send_stale(tenant)
            await asyncio.sleep(self._random.uniform(0, 4))

    def _suspend(self, tenant):
        self._status(tenant, "suspended", self._now_ms())

    def _disable(self, tenant):
        self._versions[tenant] += 2
        self._entitlement(tenant, self._versions[tenant], enabled=False)

    def _exceed(self, tenant):
        self._verdict(tenant, self._versions[tenant], "exceeded")

    def _restore(self, tenant):
        self._status(tenant, "active", self._now_ms())
        self._versions[tenant] += 2
        self._entitlement(tenant, self._versions[tenant], enabled=True)
        self._verdict(tenant, self._versions[tenant], "ok")

    def _send_stale(self, tenant):
        """Each would bar the tenant if it applied. Fresh events have even versions."""
        self._status(tenant, "suspended", self._now_ms() - 3_600_000)
        self._entitlement(tenant, self._versions[tenant] - 1, enabled=False)
        self._verdict(tenant, self._versions[tenant] - 1, "exceeded")

    def _status(self, tenant, status, at_ms):
        kind = "tenant.activated" if status == "active" else "tenant.suspended"
        self._send(Standing(tenant, "status", (at_ms,), status, time.time()), kind, at_ms, {})

    def _entitlement(self, tenant, version, enabled):
        standing = Standing(tenant, "entitlement", (version,), enabled, time.time())
        data = {"entitlement_version": version, "enabled": enabled}
        self._send(standing, "tenant.entitlements.updated", self._now_ms(), data)

    def _verdict(self, tenant, version, verdict):
        at_ms = self._now_ms()
        standing = Standing(tenant, "verdict", (version, at_ms), verdict, time.time())
        self._send(standing, "tenant.quota.verdict", at_ms, {"entitlement_version": version, "verdict": verdict})

    def _now_ms(self):
        self._last_ms = max(self._last_ms + 1, int(time.time() * 1000))
        return self._last_ms

    def _send(self, standing, kind, at_ms, data):
        occurred_at = datetime.fromtimestamp(at_ms / 1000, UTC).isoformat()
        event = {"type": kind, "tenant_id": standing.tenant, "occurred_at": occurred_at, "data": data}
        self._publisher.send(event)
        self._history.published.append(standing)
