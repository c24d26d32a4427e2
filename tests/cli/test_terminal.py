import json
import os
import re
import subprocess
import sys

import click

from scheduler.cli import main
from tests.cli.shell import Shell
from tests.support.processes import CHECKOUT

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r\n\u202e[bold red]x[/]"


def test_a_tenants_text_cannot_steer_the_terminal(cli, call):
    definition = {"description": HOSTILE, "labels": {HOSTILE: HOSTILE}, "payload": HOSTILE}
    call("PUT", "/schedules/a", {"recurrence": {"cron": "@yearly"}, **definition})
    call("POST", "/schedules/a/pause", {"reason": HOSTILE})
    outputs = [cli(line).stdout for line in ("schedule show a", "audit", "export", "schedule show a --json")]
    assert [re.findall("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", output) for output in outputs] == [[]] * 4
    assert r"\x1b[2J\x9b31m\r\n\u202e[bold red]x[/]" in outputs[0]
    assert json.loads(outputs[-1])["description"] == HOSTILE


def test_client_commands_import_none_of_the_servers_libraries():
    script = """
import sys
import scheduler.cli.client.api
from scheduler.cli import main
for name in main.ALL_COMMANDS.keys() - main.COMMANDS.keys():
    main.duecourse.get_command(None, name)
print(sorted({"pydantic", "aiohttp", "sqlalchemy", "psycopg", "confluent_kafka", "rich"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=CHECKOUT, text=True) == "[]\n"


def test_every_client_command_has_help_and_takes_the_client_options():
    commands = [main.duecourse.get_command(None, name) for name in main.TENANT_COMMANDS | main.OPERATOR_COMMANDS]
    commands += [each for group in commands for each in getattr(group, "commands", {}).values()]
    for command in commands:
        assert command.help, command.name
        text = command.get_help(click.Context(command))
        assert all(option in text for option in ("--url", "--token", "--tenant", "--json")), command.name


def test_a_reader_that_leaves_early_ends_the_command_quietly(bare):
    reading, writing = os.pipe()
    os.close(reading)
    with bare.start("zones", stdout=writing) as process:
        os.close(writing)
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_commands_and_schedule_names_are_completed(cli, call):
    def completions(words):
        asking = {"_DUECOURSE_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": words.count(" ")}
        return Shell(cli.folder, cli.variables | asking)("").stdout.split()

    call("PUT", "/schedules/nightly", {"recurrence": {"cron": "@yearly"}})
    assert completions("duecourse sch") == ["plain,schedule"]
    assert completions("duecourse schedule pause ni") == ["plain,nightly"]
    assert "_DUECOURSE_COMPLETE=zsh_complete" in cli("completion zsh").stdout


def test_preview_needs_no_server_and_flags_a_clock_change(bare):
    lines = bare("preview '30 2 * * *' --zone America/New_York --after 2027-03-13T12:00 -n 2").stdout.splitlines()
    assert "2027-03-14T07:00:00Z  02:30 does not exist" in lines[3]
    assert lines[4].startswith("Mon 2027-03-15 02:30:00-04:00  2027-03-15T06:30:00Z")
    assert "bad minute field" in bare("preview --cron '61 * * * *'", code=5).stderr


def test_preview_answers_as_the_api_does(bare, api):
    recurrence = {"every": "PT1H30M", "anchor": "2027-01-01T00:00:00Z"}
    asked = {"recurrence": recurrence, "after": "2027-02-01T00:00:00Z", "jitter_s": 60, "zone": "Asia/Tokyo"}
    line = "preview --every 90m --anchor 2027-01-01T00:00:00Z --after 2027-02-01T00:00Z --jitter 1m --zone Asia/Tokyo"
    assert bare.json(line) == api.call("POST", "/v1/preview", asked)
