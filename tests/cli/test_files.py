import pytest
import yaml

from scheduler.cli.files.documents import read_documents
from scheduler.cli.files.schedule_file import read_sections
from scheduler.cli.files.text import MAX_BYTES, BadFile, decode
from scheduler.cli.files.times import iso_duration, parse_seconds
from scheduler.cli.files.yaml_writer import write_yaml
from schemas.api.definition import Definition
from schemas.schedule_fields import DEFAULTS
from tests.cli.shell import SAMPLES
from tests.cli.ways_to_save import WAYS_TO_SAVE

CLEAN = (SAMPLES / "schedules.yaml").read_text(encoding="utf-8")
BOMB = "x-0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"x-{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 8)}]\n" for level in range(1, 12)
)


def bodies(content):
    return [
        entry.body
        for entry in read_sections(decode("f", content if type(content) is bytes else content.encode()))["schedules"]
    ]


def test_unquoted_values_mean_what_their_field_needs():
    report, no, number = bodies(CLEAN)
    assert (no["name"], number["name"], no["delete_when_done"]) == ("no", "123", True)
    assert no["recurrence"] == {"every": "PT5M", "anchor": "2027-01-01 09:00:00+01:00"}
    assert (report["starts_at"], report["ends_at"]) == ("2026-12-31T23:00:00Z", "2099-12-31T22:59:59Z")
    assert report["labels"] == {"team": "data", "version": "1.10"}
    assert report["payload"] == {"country": "NO", "day": "2027-01-01", "price": 19.99, "dry": False}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_a_file_reads_the_same_however_it_was_saved(way):
    assert bodies(WAYS_TO_SAVE[way](CLEAN)) == bodies(CLEAN)


def test_a_tab_is_ignored_before_a_comment_but_kept_in_a_block_of_text():
    text = "name: a\n \t\npayload: |\n  make:\n  \t# step\n\n  \t\n  end\n\t# note\nzone: UTC\n"
    assert bodies(text) == [{"name": "a", "payload": "make:\n\t# step\n\n\t\nend\n", "zone": "UTC"}]


def test_anchors_and_merges_share_settings():
    text = "x-base: &base {zone: Asia/Tokyo, max_runs: 1}\nschedules:\n- {<<: *base, name: a, max_runs: 2}\n"
    assert bodies(text) == [{"name": "a", "zone": "Asia/Tokyo", "max_runs": 2}]


def test_json_may_have_tabs_escaped_emoji_and_several_values():
    text = '{\n\t"name": "a",\n\t"payload": "\\ud83d\\ude00"\n}\n{"name": "b"}'
    assert bodies(text) == [{"name": "a", "payload": "😀"}, {"name": "b"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: a\nzone: UTC\nname: b\n", "line 3: the key 'name' is given twice; the first is on line 1"),
        ('{"name": "a",\n"name": "b"}', "line 2: the key 'name' is given twice"),
        ('{"name": "a",\n}', "line [12]: not valid JSON"),
        ('{"name": "a",\n"payload": NaN}', "line 2: NaN is not a JSON number"),
        ("name: a\nrecurrence:\n\tcron: x\n", "line 3: this line is indented with a tab"),
        ("name: a\nrecurrence:\n  cron: */5 * * * *\n", "line 3: a cron expression .* needs quotes"),
        ("name: a\nrecurrence:\n  cron: @daily\n", "line 3: a cron expression .* needs quotes"),
        ("name: a\npayload: !!python/name:os.system x\n", "line 2: the tag .* is not supported"),
        ("name: a\npayload: &self [*self]\n", r"line 2: \*self refers to no earlier"),
        ("name: a\npayload: {{ value }}\n", "line 2: a key must be text"),
        ('name: a\npayload: "\\0"\n', "line 2: a text contains a NUL"),
        ("```yaml\nname: a\n```\n", "line 1: .*Markdown code fence"),
        ("name:\xa0a\nzone: UTC\n", "line 1: .*no-break space"),
        ('{\n// ours\n"name": "a"}', "line 2: .*JSON has no comments"),
        ("name: a\npaused: maybe\n", "line 2: `paused` must be true or false"),
        ("schedules:\nprune: {}\n", "line 2: .*pass --prune"),
        ("schedules:\n", "line 1: `schedules` must be a list"),
        ("0 9 * * * /bin/true\n", "line 1: .*`duecourse import` converts"),
        (b"name: a\ndescription: caf\xe9\n", "line 2: the byte 0xE9 is not UTF-8"),
        (b"\xef\xbb\xbfname: a\ndescription: caf\xe9\n", "line 2: the byte 0xE9 is not UTF-8"),
        ("name: a\nb".encode("utf-16")[:-1], "line 2: the byte 0x62 is not UTF-16"),
        ("name: a\n".encode("utf-16-be"), "line 1: .*UTF-16 without a byte-order mark, save it as UTF-8"),
        ("name: a\n".encode("utf-32"), "line 1: .*UTF-32.* save it as UTF-8"),
        pytest.param(BOMB, "line 7: .*counting what aliases repeat", id="alias bomb"),
        pytest.param("[" * 100_000, "line 1: .*nesting", id="deep YAML"),
        pytest.param('{"a":' * 100_000, "line 1: the nesting is deeper", id="deep JSON"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_line_and_the_cause(content, message):
    with pytest.raises(BadFile, match=f"^f, {message}"):
        bodies(content)


def test_a_file_has_a_size_limit():
    with pytest.raises(BadFile, match="limit of 16 MiB"):
        bodies(b"#" * (MAX_BYTES + 1))


def test_other_yaml_tools_read_an_export_as_we_do():
    value = {"no": ["yes", "1e3", "0x1F", "1:30", "2027-01-01", "~", "=", ".inf", 1e300, 1.5, 7, None, True]}
    assert yaml.safe_load(write_yaml(value)) == value
    assert read_documents(decode("f", write_yaml(value).encode()))[0].plain().keys() == {"no"}


def test_the_defaults_are_the_apis():
    assert Definition(recurrence={}).model_dump(exclude={"recurrence"}) == DEFAULTS | {"zone": None}


@pytest.mark.parametrize(
    ("text", "seconds", "iso"),
    [("90s", 90, "PT1M30S"), ("1h30m", 5400, "PT1H30M"), ("1.5h", 5400, "PT1H30M"), ("1w1s", 604_801, "P7DT1S")],
)
def test_durations_are_read_in_short_and_in_iso_form(text, seconds, iso):
    assert (parse_seconds(text), iso_duration(text), parse_seconds(iso)) == (seconds, iso, seconds)
