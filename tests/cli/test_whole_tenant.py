"""Files with targets, calendars and references to the environment."""

import re

from tests.cli.shell import Shell, endpoint
from tests.support.processes import TOKEN

FILE = """\
targets:
  - name: hook
    endpoint: {env: HOOK_URL}
    headers: {X-Key: {env: HOOK_KEY}, X-Version: 1.10}
    max_inflight: 2
calendars:
  - name: days
    dates: [2031-12-25]
    holidays: [{country: NO}]
    weekly: [{days: [sat], from: 22:00}]
schedules:
  - name: job
    recurrence: {cron: "0 9 * * *"}
    target: hook
    calendars: [days]
    payload: {env: HOOK_KEY}
    delivery: {headers: {Authorization: {env: JOB_TOKEN}, X-Reason: renewal}}
"""
VALUES = {"HOOK_URL": "http://127.0.0.1:1/hush-1", "HOOK_KEY": "hush-2\n", "JOB_TOKEN": "hush-3"}


def having(cli, **variables):
    return Shell(cli.folder, cli.variables | variables)


def test_every_bad_reference_is_named_with_its_line_before_anything_changes(cli, call):
    missing = having(cli, HOOK_KEY="", JOB_TOKEN="hush")("apply -f -", stdin=FILE, code=5).stderr
    assert re.search("line 3.*HOOK_URL is not set", missing) and re.search("line 4.*HOOK_KEY is empty", missing)

    own = FILE.replace("HOOK_URL", "duecourse_token").replace("1.10", '"Bearer ${X}"')
    keys = {"DUECOURSE_SECRET_KEYS": "the-first-key,the-second-key", "JOB_TOKEN": "the-second-key"}
    refused = having(cli, HOOK_KEY=f"Bearer {TOKEN}", **keys)("apply -f -", stdin=own, code=5).stderr
    assert "own settings" in refused and refused.count("own tokens or keys") == 2 and "write {env: NAME}" in refused
    assert TOKEN not in refused and call("GET", "/targets")["items"] == []


def test_secrets_are_read_only_in_their_fields_and_never_printed(cli, call):
    with endpoint(200) as server:
        cli = having(cli, **VALUES | {"HOOK_URL": f"{server.url}/hush-1"})
        planned = cli("apply -f - --dry-run", stdin=FILE)
        assert "+ target hook\n+ calendar days\n+ job" in planned.stdout
        done = cli(f"apply -f - --plan {planned.stderr.split()[-1]}", stdin=FILE)
        assert "whsec_" in done.stdout and not server.requests
    saved = call("GET", "/schedules/job")
    assert (saved["payload"], saved["delivery"]["headers"]["Authorization"]) == ({"env": "HOOK_KEY"}, "hush-3")

    edited = having(cli, HOOK_KEY="hush-4", JOB_TOKEN="hush-5")("apply -f -", stdin=FILE)
    assert "~ target hook  headers" in edited.stdout and "delivery.headers: changed" in edited.stdout
    plain, whole = cli("export"), cli("export --all")
    assert "X-Reason: renewal" in plain.stdout and "SCHEDULE_JOB_HEADER_AUTHORIZATION" in plain.stdout
    assert "TARGET_HOOK_HEADER_X_VERSION" in whole.stderr
    assert not any("hush" in each.stdout + each.stderr for each in (planned, done, edited, plain, whole))
    assert "plan has changed" in cli(f"apply -f - --plan {planned.stderr.split()[-1]}", stdin=FILE, code=4).stderr


def test_the_apis_faults_in_targets_and_calendars_have_their_lines(cli):
    bad = FILE.replace("max_inflight: 2", "max_inflight: 0").replace("2031-12-25", "soon")
    refused = having(cli, **VALUES)("apply -f -", stdin=bad, code=5).stderr
    assert re.search("line 5: target hook: max_inflight", refused) and re.search("line 8: calendar days", refused)
