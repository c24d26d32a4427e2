"""The large databases: a million schedules with their five million runs, and five million schedules with none.

On a given Postgres each is kept as a template, `duecourse_bench_…`, which each invocation copies. It is made again
when the schema, the seeding code, the zone rules or the month changes.
"""

import hashlib
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from scheduler.recurrence import TZDATA_VERSION
from scheduler.storage.schema import migrate
from tests.benchmarks import population, rules
from tests.support.processes import CHECKOUT
from tests.support.servers import new_database

SPREAD, SPREAD_COUNT = "job", 900_000  # a cohort over all tenants
BIG, BIG_COUNT = "big", 100_000  # a tenant, and its cohort
FIVE_MILLION = 5_000_000

_TABLES = "('trigger'::regclass, 'trigger_version'::regclass, 'due_index_row'::regclass, 'fire'::regclass)"
_INDEXES = f"""SELECT 'DROP INDEX ' || indexrelid::regclass, replace(pg_get_indexdef(indexrelid), ' ONLY ', ' ')
                 FROM pg_index WHERE indrelid IN {_TABLES} AND NOT indisprimary"""
_FOREIGN_KEYS = f"""
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
      FROM pg_constraint WHERE conrelid IN {_TABLES} AND contype = 'f'"""


def million_database(bench):
    def seed(conn):
        since = rules.history_start(datetime.now(UTC))
        population.store(conn, SPREAD, bench.scaled(SPREAD_COUNT), since=since)
        population.store(conn, BIG, bench.scaled(BIG_COUNT), [BIG], since=since)

    return _large_database(bench, bench.scaled(SPREAD_COUNT + BIG_COUNT), seed)


def five_million_database(bench):
    count = bench.scaled(FIVE_MILLION)
    return _large_database(bench, count, lambda conn: population.store(conn, SPREAD, count))


@contextmanager
def _large_database(bench, size, seed):
    began = time.monotonic()
    with _copy_of_template(bench, size, seed) if bench.postgres_is_given else _seeded(bench, seed) as url:
        print(f"  The database of {size:,} schedules took {time.monotonic() - began:.0f} s to prepare.")
        yield url


@contextmanager
def _seeded(bench, seed):
    with new_database(bench.postgres) as url:
        migrate(url)
        with psycopg.connect(url, autocommit=True) as conn, bulk_load(conn):
            seed(conn)
        yield url


@contextmanager
def bulk_load(conn):
    conn.execute("SET work_mem = '256MB'; SET maintenance_work_mem = '512MB'; SET jit = off")
    # Indexes and foreign keys are several times quicker to build afterwards.
    deferred = conn.execute(_INDEXES).fetchall() + conn.execute(_FOREIGN_KEYS).fetchall()
    for drop, _ in reversed(deferred):
        conn.execute(drop)
    yield
    for _, create in deferred:
        conn.execute(create)
    conn.execute("CREATE INDEX ON bench_member (cohort, n)")
    conn.execute("VACUUM ANALYZE")
    conn.execute("CHECKPOINT")


def _fingerprint():
    sources = [*sorted((CHECKOUT / "migrations").rglob("*.py")), population.__file__, rules.__file__, __file__]
    digest = hashlib.sha256(f"{TZDATA_VERSION} {datetime.now(UTC):%Y-%m}".encode())
    for source in sources:
        digest.update(Path(source).read_bytes())
    return digest.hexdigest()[:12]


@contextmanager
def _copy_of_template(bench, size, seed):
    family = f"duecourse_bench_{size}_"
    template = family + _fingerprint()
    with psycopg.connect(bench.postgres, autocommit=True) as admin:
        found = admin.execute("SELECT datname FROM pg_database WHERE starts_with(datname, %s)", [family]).fetchall()
        if (template,) not in found:
            for (outdated,) in found:
                admin.execute(f"DROP DATABASE {outdated}")
            with _seeded(bench, seed) as url:
                admin.execute(f"ALTER DATABASE {urlsplit(url).path[1:]} RENAME TO {template}")
        with new_database(bench.postgres) as url:
            # Copying the files keeps gigabytes out of the WAL, and so a checkpoint out of the first case.
            name = urlsplit(url).path[1:]
            admin.execute(f"DROP DATABASE {name}")
            admin.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
            admin.close()
            yield url
