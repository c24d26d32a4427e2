"""Schedules written straight into the database, as the API would have left them.

They are stored at rest, in named cohorts. `arm` then edits some of a cohort as the product does, with a new version,
a moved due row and a hint to the workers. They then fall due a few seconds ahead, under a rule that says so.
"""

import math
import os
import time
from datetime import UTC, datetime
from typing import NamedTuple

import orjson

from scheduler.ids import new_id, new_trigger_id
from scheduler.key_ring import KeyRing
from scheduler.recurrence import TZDATA_VERSION
from scheduler.targets.signing import new_secret
from schemas.api.definition import DefinitionWithoutPayload
from schemas.placement import WORK_CHANNEL, partition_of
from schemas.tables import trigger_version
from tests.benchmarks import rules
from tests.support.processes import SECRET_KEYS

TENANTS = [f"tenant-{number:04}" for number in range(1000)]
PAYLOAD_BYTES = 200
TARGET = "hook"
# Every tenant has all four, and none binds, even for a tenant with 100,000 runs due.
QUOTAS = {
    "quota_triggers": 1_000_000,
    "quota_dispatch_per_s": 100_000,
    "quota_inflight": 100_000,
    "catchup_rate_pct": 25,
}

_KEY_RING = KeyRing([SECRET_KEYS])
_DEFINITION = DefinitionWithoutPayload.model_validate({"recurrence": {"cron": "0 0 * * *"}}).model_dump()
_DEFAULTS = {name: value for name, value in _DEFINITION.items() if isinstance(value, int | float | str)}


class Members(NamedTuple):
    """`count` schedules of a cohort: every `stride`th, from number `first`."""

    cohort: str
    count: int
    first: int = 0
    stride: int = 1


class Armed(NamedTuple):
    instant: int
    notice_s: float
    pairs: int
    firsts: list[tuple[str, int]]  # each schedule's id without dashes, and its first instant

    def run_ids(self, every_s=1, through=None):
        """Of the first instants, or of all instants up to `through`."""
        return {
            f"run_{trigger}{instant:09x}0"
            for trigger, first in self.firsts
            for instant in range(first, (through or first) + 1, every_s)
        }


def payload(size=PAYLOAD_BYTES):
    """JSON of this size, mostly random so that compression does not hide it."""
    frame = b'{"job":"send-report","ref":"%s"}'
    room = size - len(frame) + 2
    return frame % os.urandom(room // 2 + 1).hex()[:room].encode()


def add_tenants(conn, tenants):
    conn.execute(
        f"""INSERT INTO tenant (tenant_id, partition_id, {", ".join(QUOTAS)})
            SELECT *, %s, %s, %s, %s FROM unnest(%s::text[], %s::int[]) ON CONFLICT DO NOTHING""",
        [*QUOTAS.values(), tenants, [partition_of(tenant) for tenant in tenants]],
    )


def set_quotas(conn, quotas):
    """Gives every tenant these quotas, and takes away those that are left out."""
    conn.execute(f"UPDATE tenant SET ({', '.join(QUOTAS)}) = (%s, %s, %s, %s)", [quotas.get(name) for name in QUOTAS])


def add_targets(conn, tenants, endpoint):
    """Gives each tenant's secret."""
    add_tenants(conn, tenants)
    secrets = {tenant: new_secret() for tenant in tenants}
    conn.cursor().executemany(
        """INSERT INTO target (target_id, tenant_id, name, kind, endpoint, verification_state, verified_at, secret,
                               timeout_s, created_at, updated_at)
           VALUES (%s, %s, %s, 'http', %s, 'verified', now(), %s, 10, now(), now())""",
        [(new_id(), t, TARGET, endpoint, _KEY_RING.encrypt(t, secret.encode())) for t, secret in secrets.items()],
    )
    return secrets


def store(
    conn,
    cohort,
    count,
    tenants=TENANTS,
    *,
    payload_bytes=PAYLOAD_BYTES,
    to_target=False,
    since=None,
    rules_for=rules.at_rest,
    commanded=False,
):
    """Schedules `COHORT-0` upward, dealt round the tenants. Made at `since`, they have every run due since then."""
    now = datetime.now(UTC)
    resting = rules_for(now)
    add_tenants(conn, tenants)
    with conn.transaction():
        conn.execute("CREATE TABLE IF NOT EXISTS bench_member (cohort text, n int, trigger_id uuid)")
        conn.execute(
            """CREATE TEMP TABLE new (n int, tenant_id text COLLATE "C", trigger_id uuid, version_id uuid,
                                      sealed bytea) ON COMMIT DROP"""
        )
        with conn.cursor().copy("COPY new FROM STDIN") as copy:
            for number in range(count):
                tenant = tenants[number % len(tenants)]
                sealed = _KEY_RING.encrypt(tenant, payload(payload_bytes))
                copy.write_row((number, tenant, new_trigger_id(tenant), new_id(), sealed))
        conn.execute("ANALYZE new")
        _load_rules(conn, resting)
        _load_past(conn, [rules.instants_between(rule, since, now) for rule in resting] if since else [])
        values = _DEFAULTS | {
            "cohort": cohort,
            "since": since or now,
            "pairs": len(resting),
            "bytes": payload_bytes,
            "target": TARGET if to_target else None,
            "commanded": commanded,
            "tzdata": TZDATA_VERSION,
        }
        for statement in _STORE:
            conn.execute(statement, values)


_STORE = (
    "INSERT INTO bench_member SELECT %(cohort)s, n, trigger_id FROM new",
    """INSERT INTO trigger (trigger_id, tenant_id, name, state, current_version, created_at, updated_at)
       SELECT trigger_id, tenant_id, %(cohort)s::text || '-' || n, 'live', version_id, %(since)s, %(since)s FROM new""",
    f"""INSERT INTO trigger_version (version_id, trigger_id, tenant_id, name, number, effective_at, created_at,
                                     created_by, recurrence, zone, action, target_id, target_name, payload_ref,
                                     payload_bytes, calendars, labels, {", ".join(_DEFAULTS)})
        SELECT version_id, trigger_id, new.tenant_id, %(cohort)s::text || '-' || n, 1, %(since)s, %(since)s, 'operator',
               recurrence, zone, coalesce(t.kind, 'event'), t.target_id, t.name, sealed, %(bytes)s, '[]', '{{}}',
               {", ".join(f"%({name})s" for name in _DEFAULTS)}
          FROM new JOIN rule ON pair = n %% %(pairs)s
          LEFT JOIN target t ON t.tenant_id = new.tenant_id AND t.name = %(target)s""",
    """INSERT INTO due_index_row (partition_id, next_instant, trigger_id, version_id, tenant_id, computed_after,
                                  tzdata_version, next_offset_s, last_instant, last_offset_s, runs_counted,
                                  amended, finished, to_delete, commanded_at)
       SELECT partition_id, r.instant, trigger_id, version_id, tenant_id, coalesce(p.instant, %(since)s), %(tzdata)s,
              r.offset_s, p.instant, p.offset_s, coalesce(run_number, 0), false, false, false,
              CASE WHEN %(commanded)s THEN %(since)s END
         FROM new JOIN rule r ON pair = n %% %(pairs)s JOIN tenant USING (tenant_id)
         LEFT JOIN past p ON p.pair = r.pair AND is_last""",
    """INSERT INTO fire (tenant_id, trigger_id, scheduled_instant, sequence, version_id, origin, state, decided_at,
                         tzdata_version, utc_offset_s, run_number, due_at, started_at, delivered_at, finished_at)
       SELECT tenant_id, trigger_id, instant, 0, version_id, 'sched', 'succeeded', instant, %(tzdata)s, offset_s,
              run_number, instant, instant, instant, instant
         FROM new JOIN past ON pair = n %% %(pairs)s ORDER BY tenant_id, trigger_id""",
)


def _load_past(conn, histories):
    conn.execute(
        """CREATE TEMP TABLE past (pair int, run_number int, is_last bool, instant timestamptz, offset_s int)
           ON COMMIT DROP"""
    )
    with conn.cursor().copy("COPY past FROM STDIN") as copy:
        for pair, history in enumerate(histories):
            for number, rule in enumerate(history, 1):
                copy.write_row((pair, number, number == len(history), rule.next_instant, rule.offset_s))
    conn.execute("ANALYZE past")
    days = {rule.next_instant.date() for history in histories for rule in history}
    conn.execute("SELECT ensure_history_day(day) FROM unnest(%s::date[]) day", [sorted(days)])


def _load_rules(conn, chosen):
    conn.execute(
        """CREATE TEMP TABLE rule (pair int, recurrence jsonb, zone text, instant timestamptz, offset_s int)
           ON COMMIT DROP"""
    )
    with conn.cursor().copy("COPY rule FROM STDIN") as copy:
        for number, rule in enumerate(chosen):
            copy.write_row((number, orjson.dumps(rule.recurrence).decode(), *rule[1:]))
    conn.execute("ANALYZE rule")


_EDITED = {
    "version_id": "e.version_id",
    "number": "v.number + 1",
    "effective_at": "%(since)s",
    "created_at": "%(since)s",
    "recurrence": "r.recurrence",
    "zone": "r.zone",
}
_VERSION_COLUMNS = [column.name for column in trigger_version.columns]
_EDIT = (
    f"""INSERT INTO trigger_version ({", ".join(_VERSION_COLUMNS)})
        SELECT {", ".join(_EDITED.get(name, f"v.{name}") for name in _VERSION_COLUMNS)}
          FROM edit e JOIN rule r ON pair = place %% %(pairs)s, LATERAL (
            SELECT * FROM trigger_version WHERE trigger_id = e.trigger_id ORDER BY number DESC LIMIT 1) v""",
    """UPDATE trigger t SET current_version = e.version_id, updated_at = %(since)s
         FROM edit e WHERE t.trigger_id = e.trigger_id""",
    f"""WITH moved AS (
          UPDATE due_index_row d
             SET next_instant = instant, version_id = e.version_id, computed_after = %(since)s,
                 next_offset_s = offset_s, last_offset_s = NULL
            FROM edit e JOIN rule ON pair = place %% %(pairs)s WHERE d.trigger_id = e.trigger_id
          RETURNING partition_id, extract(epoch FROM instant)::bigint AS instant)
        SELECT pg_notify('{WORK_CHANNEL}', json_build_array('due', partition_id, min(instant))::text)
          FROM moved GROUP BY partition_id""",
)


def edit(conn, members, chosen, since):
    """Gives the members the rules in turn, in force after `since`. Returns each one's id and first instant."""
    cohort, count, first, stride = members
    found = conn.execute(
        "SELECT trigger_id::text FROM bench_member WHERE cohort = %s AND n >= %s AND n %% %s = %s ORDER BY n LIMIT %s",
        [cohort, first, stride, first % stride, count],
    ).fetchall()
    assert len(found) == count, f"the cohort {cohort} has only {len(found)} such schedules"
    with conn.transaction():
        conn.execute("CREATE TEMP TABLE edit (place int, trigger_id uuid, version_id uuid) ON COMMIT DROP")
        with conn.cursor().copy("COPY edit FROM STDIN") as copy:
            for place, (trigger_id,) in enumerate(found):
                copy.write_row((place, trigger_id, new_id()))
        conn.execute("ANALYZE edit")
        _load_rules(conn, chosen)
        for statement in _EDIT:
            conn.execute(statement, {"since": since, "pairs": len(chosen)})
    instants = [int(rule.next_instant.timestamp()) for rule in chosen]
    return [(row[0].replace("-", ""), instants[place % len(chosen)]) for place, row in enumerate(found)]


class Armer:
    """The instant must be chosen before the rows are written, so it learns how long that takes."""

    def __init__(self, conn):
        self._conn = conn
        self.s_per_row = 1 / 9000

    def arm(self, members, notice_s, rules_for=rules.due_together):
        spare_s = 0.2
        while True:
            instant = math.ceil(time.time() + spare_s + members.count * self.s_per_row + notice_s)
            chosen = rules_for(instant)
            began = time.time()
            with self._conn.transaction() as transaction:
                firsts = edit(self._conn, members, chosen, datetime.now(UTC))
                if members.count >= 500:
                    self.s_per_row = (time.time() - began) / members.count
                transaction.force_rollback = too_late = instant - time.time() < notice_s / 2
                time.sleep(max(0, instant - notice_s - time.time()))  # so that every burst has the same notice
            if not too_late:
                return Armed(instant, instant - time.time(), min(len(chosen), members.count), firsts)
            spare_s = 2 * spare_s + 0.5

    def disarm(self, members):
        now = datetime.now(UTC)
        edit(self._conn, members, rules.at_rest(now), now)
