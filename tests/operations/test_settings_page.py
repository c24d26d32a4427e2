"""docs/settings.md says what the code does."""

import re
from datetime import timedelta
from pkgutil import resolve_name

import pytest

from scheduler.settings import Settings
from tests.operations.operating import page

PAGE = page("settings.md")
DOCUMENTED = dict(re.findall(r"^\| `DUECOURSE_(\w+)` \| (.+?) \|", PAGE, re.MULTILINE))
OUTSIDE_THE_SERVICE = {"TENANT", "LOCAL_CACHE", "LOCAL_FETCH"}
UNITS = {"KiB": 2**10, "MiB": 2**20, "hours": 3600}

# The start of a row's "What", and the constant behind it.
LIMITS = {
    "`payload`": "schemas.vocabulary:MAX_PAYLOAD_BYTES",
    "`cause`": "schemas.free_text:MAX_CAUSE_LENGTH",
    "Missed instants that": "scheduler.operations.pauses:MAX_INSTANTS_COUNTED",
    "Its record": "scheduler.commands.parsing:MAX_RECORD_BYTES",
    "Rejected ones": "scheduler.storage.rejected_commands:KEPT_PER_TENANT",
    "Targets |": "scheduler.operations.targets:MAX_TARGETS",
    "Its body": "scheduler.api.route:MAX_BODY_BYTES",
    "The body of": "scheduler.api.route:MAX_LARGE_BODY_BYTES",
    "JSON in its body": "scheduler.operations.json_limits:MAX_DEPTH",
    "Its list": "schemas.api.apply:MAX_APPLY_ITEMS",
    "Open runs that": "scheduler.operations.schedules:MAX_ENDED_RUNS",
    "Runs |": "scheduler.operations.dead_letters:MAX_RUNS_PER_REQUEST",
    "Memory for bodies": "scheduler.api.bodies:BUFFER_BYTES",
    "Waiting runs |": "scheduler.decisions.scheduling.overlap:MAX_WAITING",
    "Waiting runs of a catch-up": "scheduler.decisions.scheduling.planner:CATCH_UP_WAITING",
    "Waiting runs of a backfill": "scheduler.decisions.scheduling.backfill:PACED_WAITING",
    "Running backfills": "scheduler.operations.backfills:MAX_RUNNING",
    "Instants that": "scheduler.operations.backfills:ESTIMATED_INSTANTS",
    "`admin_emails`": "schemas.vocabulary:MAX_ADMIN_EMAILS",
    "URL": "scheduler.targets.http:MAX_URL_LENGTH",
    "Headers": "scheduler.targets.http:MAX_HEADERS",
    "One header's": "scheduler.targets.http:MAX_HEADER_VALUE_LENGTH",
    "All headers": "scheduler.targets.http:MAX_HEADERS_LENGTH",
    "Secrets that sign": "schemas.api.targets:MAX_SIGNING_SECRETS",
    "The head of an": "scheduler.targets.connections:MAX_HEAD_BYTES",
    "Each field of `tls`": "schemas.api.targets:MAX_PEM_LENGTH",
    "Certificates in `ca`": "scheduler.targets.pem:MAX_CA_CERTIFICATES",
    "Certificates in `client_cert`": "scheduler.targets.pem:MAX_CHAIN_CERTIFICATES",
    "An RSA client key": "scheduler.targets.pem:MAX_RSA_BITS",
    "A slowdown": "scheduler.targets.sender:MAX_SLOWDOWN_S",
    "Backoff": "scheduler.decisions.delivery.retries:MAX_BACKOFF_S",
    "`Retry-After`": "scheduler.decisions.delivery.retries:MAX_RETRY_AFTER_S",
    "An endpoint's": "scheduler.targets.http_sender:MAX_RESPONSE_BYTES",
    "A command's": "scheduler.targets.exec_sender:MAX_OUTPUT_BYTES",
    "A `queue`": "scheduler.targets.queue_sender:MESSAGE_TIMEOUT_S",
    "Slots for": "scheduler.decisions.delivery.slots:SLOTS",
    "Slots of one tenant": "scheduler.decisions.delivery.slots:PER_TENANT",
    "Slots of one target": "scheduler.decisions.delivery.slots:PER_TARGET",
    "Host look-ups": "scheduler.targets.resolver:LOOKUPS_PER_TENANT",
    "A best-effort": "relay.best_effort:MESSAGE_TIMEOUT_S",
    "Lease": "scheduler.worker.leases:TTL_S",
    "Wait for the projections": "scheduler.worker.context:PROJECTIONS_AWAITED",
    "Versions made": "scheduler.operations.schedule_writer:MAX_UNDECIDED_BYTES",
    "One pass": "schemas.loop:PASS_WITHIN_S",
    "Partitions": "schemas.placement:PARTITIONS",
    "Outbox shards": "schemas.placement:OUTBOX_SHARDS",
    "An event": "schemas.events:MAX_ENVELOPE_BYTES",
    "Time to send": "scheduler.api.bodies:BODY_WITHIN_S",
    "Time to answer": "scheduler.api.route:ANSWER_WITHIN_S",
    "`occurred_at`": "streams.parsing:MAX_AHEAD",
    "`reason`": "schemas.platform_events:MAX_REASON_CHARACTERS",
    "What is kept": "streams.storage.rejections:MAX_KEPT_BYTES",
    "Size": "scheduler.cli.files.text:MAX_BYTES",
    "Nesting": "scheduler.cli.files.nodes:MAX_DEPTH",
    "Values": "scheduler.cli.files.nodes:MAX_VALUES",
    "Imported jobs": "scheduler.cli.files.conversion:MAX_SCHEDULES",
    "A crontab's": "scheduler.cli.files.crontab:MAX_LINE",
}


def test_every_setting_is_documented_with_its_default_and_no_other_is():
    defaults = {name.upper(): field.default for name, field in Settings.model_fields.items()}
    expected = {name: "none" if default in (None, [], {}) else f"`{default}`" for name, default in defaults.items()}
    assert expected | dict.fromkeys(OUTSIDE_THE_SERVICE, "none") == DOCUMENTED


@pytest.mark.parametrize("name", ["deploying.md", "runbook.md", "consumers.md"])
def test_a_page_names_only_settings_that_exist(name):
    assert set(re.findall(r"DUECOURSE_(\w+)", page(name))) <= DOCUMENTED.keys()


@pytest.mark.parametrize("what", LIMITS)
def test_a_limit_has_the_value_that_the_code_enforces(what):
    (row,) = re.findall(rf"^\|[^|]*\| {re.escape(what)}.*", PAGE, re.MULTILINE)
    number, _, unit = row.split("|")[3].strip().partition(" ")
    enforced = resolve_name(LIMITS[what])
    enforced = enforced.total_seconds() if isinstance(enforced, timedelta) else enforced
    assert int(number.replace(",", "")) * UNITS.get(unit, 1) == enforced
