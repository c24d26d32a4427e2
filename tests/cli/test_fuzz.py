"""Whatever a file holds, a reader gives a usable result or names the place at which it stopped."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.cli.files.cronjobs import convert_cronjobs
from scheduler.cli.files.crontab import convert_crontab
from scheduler.cli.files.documents import read_documents
from scheduler.cli.files.schedule_file import read_sections
from scheduler.cli.files.text import BadFile, decode
from scheduler.cli.files.yaml_writer import write_yaml
from schemas.api.definition import NamedDefinition
from schemas.json_text import dump_json, load_json
from tests.cli.shell import SAMPLES

ROUNDS = 1200
SCRAPS = [
    *(bytes([byte]) for byte in b"\n\r\t %\\#*&!|>'\"[]{},:-?@=/0\0\xff"),
    *(text.encode() for text in ("\n---\n", "<<: ", "&a ", "*a", "null", "[]", "{}", "\ufeff", "\x85", "\xa0", "٣")),
    *(b"9" * 5000, b"1e999", b"0001-01-01", b"\\ud800", b"CRON_TZ=", b"@every ", b"!!float ", b"%YAML 1.3\n"),
]


def damaged(content, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content) + 1)
        line_end = content.find(b"\n", start) % (len(content) + 1)
        end = chance.choice([start, start + 1, start + chance.randrange(30), line_end])
        content = content[:start] + chance.choice([b"", *SCRAPS]) + content[end:]
    return content


def check_schedules(source):
    return dump_json([entry.body for entry in read_sections(source).get("schedules", [])])


def check_conversion(converted):
    names = [schedule["name"] for schedule in converted.schedules]
    assert len(set(names)) == len(names)
    for entry in read_sections(decode("out", write_yaml({"schedules": converted.schedules}).encode()))["schedules"]:
        NamedDefinition.model_validate(entry.body)


@pytest.mark.parametrize(
    ("sample", "as_json", "check"),
    [
        ("schedules.yaml", False, check_schedules),
        ("schedules.yaml", True, check_schedules),
        ("user.crontab", False, lambda source: check_conversion(convert_crontab(source, "UTC", None))),
        ("cronjobs.yaml", False, lambda source: check_conversion(convert_cronjobs(source, "UTC"))),
    ],
    ids=["YAML", "JSON", "crontab", "CronJobs"],
)
def test_a_damaged_file_is_read_or_refused_with_its_place(sample, as_json, check):
    chance = random.Random(7)
    clean = (SAMPLES / sample).read_bytes()
    if as_json:
        clean = dump_json(read_documents(decode("f", clean))[0].plain(), indent=True)
    refused = 0
    for _ in range(ROUNDS):
        try:
            check(decode("f", damaged(clean, chance)))
        except BadFile as error:
            assert str(error).startswith(("f, line ", "f: is empty"))
            refused += 1
    assert 0 < refused < ROUNDS


texts = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.text("01e.-+:_ #<~\n\tnoNy'\"\x85\u2028")
scalars = st.none() | st.booleans() | st.integers(-(2**63) + 1, 2**63 - 1) | texts
scalars |= st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8))
def test_any_payload_reads_back_from_an_export(payload):
    written = write_yaml({"payload": load_json(dump_json(payload))})
    [document] = read_documents(decode("f", written.encode()))
    assert dump_json(document.plain()["payload"]) == dump_json(payload)
