"""A tenant whose calendars and rules cost more than its share of a worker. The usual checks apply to its runs too."""

import asyncio
import itertools
import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import aiohttp

from tests.faults.history import Fault
from tests.faults.population import KINDS
from tests.support.costly import full_calendar, rule_behind_exdates
from tests.support.waiting import eventually

_CALENDARS = 16
_LONG_RULES = 10  # more than the cache of rules holds
_LASTS_S = 3
_PROOF_WITHIN_S = 120
_numbers = itertools.count()


async def costly_tenant(rig, component, random):
    began, tenant, client = time.time(), f"costly-{next(_numbers)}", rig.client
    await client.set_up(f"/v1/tenants/{tenant}", {})
    calendars = [f"full-{number}" for number in range(_CALENDARS)]
    for number, name in enumerate(calendars):
        await client.set_up(f"/v1/tenants/{tenant}/calendars/{name}", full_calendar(number))
    tomorrow = datetime.now(UTC).date() + timedelta(1)
    terms = [{"recurrence": {"cron": "*/1 * * * * *"}, "calendars": calendars}]
    terms += [{"recurrence": {"rrule": rule_behind_exdates(tomorrow, number)}} for number in range(_LONG_RULES)]
    for number, own in enumerate(terms):
        await client.write("put", tenant, f"costly-{number}", KINDS[0].definition(1, random) | own)
    proof = ""
    with suppress(AssertionError):  # it timed out
        proof = await eventually(lambda: _proof(rig, tenant), _PROOF_WITHIN_S)
    await asyncio.sleep(_LASTS_S)
    for number in range(len(terms)):
        await client.write("delete", tenant, f"costly-{number}")
    return Fault("costly_tenant", component, began, time.time(), proof)


async def _proof(rig, tenant):
    for member in rig.members["worker"]:
        lines = member.serve.log().splitlines()
        if any("throttling" in line and f'"{tenant}"' in line for line in lines) and (
            cpu_s := await _throttled_s(member)
        ):
            return f"a worker's log named the tenant, and its throttled tick had taken {cpu_s:.1f} s of CPU"
    return ""


async def _throttled_s(member):
    """Zero if the worker does not answer, as another fault may have stopped it."""
    with suppress(aiohttp.ClientError, TimeoutError):
        timeout = aiohttp.ClientTimeout(total=2)
        async with aiohttp.request("GET", f"{member.serve.url}/metrics", timeout=timeout) as answer:
            return float(re.search(r"^duecourse_throttled_cpu_seconds_total (\S+)", await answer.text(), re.M)[1])
    return 0
