import pytest

from scheduler.cli.files.cronjobs import convert_cronjobs, is_manifest
from scheduler.cli.files.crontab import convert_crontab
from scheduler.cli.files.text import BadFile, Source, decode
from tests.cli.shell import SAMPLES
from tests.cli.ways_to_save import WAYS_TO_SAVE

CRONTAB = (SAMPLES / "user.crontab").read_text(encoding="utf-8")
MANIFESTS = (SAMPLES / "cronjobs.yaml").read_text(encoding="utf-8")


def crontab(text, name="f", system=None):
    return convert_crontab(Source(name, text), "UTC", system)


def cronjob(spec, metadata="name: a"):
    template = "jobTemplate: {spec: {template: {spec: {containers: [{image: x}]}}}}"
    return f"---\nkind: CronJob\nmetadata: {{{metadata}}}\nspec:\n  {template}\n  {spec}\n"


def cronjobs(text):
    return convert_cronjobs(Source("f", text), "UTC")


def test_a_crontab_keeps_times_zones_variables_and_percent_signs():
    poll, backup, mail, again = crontab(CRONTAB).schedules
    assert (poll["recurrence"], poll["zone"], backup["zone"]) == ({"cron": "*/15 * * * *"}, "UTC", "Europe/Paris")
    assert poll["payload"] == {"command": "/usr/local/bin/poll.sh --quiet", "env": {"SHELL": "/bin/bash"}}
    assert backup["payload"]["command"].endswith('"/var/café/$(date +%F)"')
    assert (mail["payload"]["command"], mail["payload"]["stdin"]) == ("mail -s report ops", "Hello,\nall is well")
    assert [each["name"].partition("-")[0] for each in (poll, backup, mail)] == ["poll", "manage", "mail"]
    assert again["name"] == f"{poll['name']}-2"


def test_a_name_survives_new_lines_and_new_times():
    [before] = crontab("0 1 * * * /bin/job a").schedules
    other, after = crontab("@daily /bin/job b\n5\t2\t*\t*\t*\t/bin/job a").schedules
    assert other["name"] != after["name"] == before["name"]


@pytest.mark.parametrize(
    ("name", "line", "system", "payload"),
    [
        ("f", "@daily root run-parts /etc/daily", None, {"user": "root", "command": "run-parts /etc/daily"}),
        ("/etc/cron.d/app", "@daily deploy /bin/job", None, {"user": "deploy", "command": "/bin/job"}),
        ("f", "@daily deploy /bin/job", True, {"user": "deploy", "command": "/bin/job"}),
        ("f", "@daily curl /bin/job", None, {"command": "curl /bin/job"}),
        ("f", "@daily postgres -V", False, {"command": "postgres -V"}),
    ],
)
def test_a_system_crontab_has_a_user_before_the_command(name, line, system, payload):
    assert crontab(line, name, system).schedules[0]["payload"] == payload


@pytest.mark.parametrize(
    "command",
    ["KEY='open sesame' sync.sh", "test -x /bin/a || ( cd / && nice -n 5 /bin/sync )", ". ~/.env; php sync.php pass"],
)
def test_a_name_comes_from_the_program_and_not_from_its_arguments(command):
    assert crontab(f"@daily {command}").schedules[0]["name"].rpartition("-")[0] == "sync"


def test_a_word_that_may_be_a_user_is_pointed_out():
    assert "pass --system" in crontab("@daily deploy /bin/job").notes[0][1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 9 * * *", "expected five time fields"),
        ("0 9 * * /bin/job now", "bad day-of-week field"),
        ("0 0 9 * * * /bin/job", "sixth time field"),
        ("CRON_TZ=Mars/Olympus", "not an IANA time zone"),
        ("0 0 30 2 * /bin/job", "never"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(line, cause):
    [(place, message)] = crontab(f"# jobs\n{line}\n").faults
    assert place == "f, line 2"
    assert cause in message


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_both_formats_read_the_same_however_they_were_saved(way):
    saved_crontab, saved_manifests = (decode("f", WAYS_TO_SAVE[way](text)) for text in (CRONTAB, MANIFESTS))
    assert (is_manifest(saved_crontab), is_manifest(saved_manifests)) == (False, True)
    assert crontab(saved_crontab.text).schedules == crontab(CRONTAB).schedules
    assert cronjobs(saved_manifests.text).schedules == cronjobs(MANIFESTS).schedules


def test_cronjobs_keep_their_policies_and_say_what_is_lost():
    converted = cronjobs(MANIFESTS)
    report, sweep = converted.schedules
    assert report == {
        "name": "nightly-report",
        "recurrence": {"cron": "30 2 * * *"},
        "zone": "Europe/Paris",
        "overlap_policy": "skip",
        "catchup_horizon_s": 300,
        "paused": True,
        "labels": {"team": "data", "version": "1.10", "namespace": "billing", "imported-from": "kubernetes"},
        "payload": {
            "name": "report",
            "image": "report:1.4",
            "command": ["report", "--days", "7"],
            "env": {"CITY": "Zürich"},
        },
    }
    assert sweep["recurrence"] == {"cron": "@hourly"}
    notes = " ".join(text for _, text in converted.notes)
    assert all(lost in notes for lost in ("backoffLimit", "env PASSWORD", "ConfigMap settings", "completion: reported"))


@pytest.mark.parametrize(
    ("schedule", "recurrence", "zone"),
    [
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", {"cron": "0 9 * * *"}, "Asia/Tokyo"),
        ("@every 1h30m", {"every": "PT1H30M"}, "UTC"),
        ("0 9 */2 * MON", {"cron": "0 9 1-31/2 * MON"}, "UTC"),
    ],
)
def test_kubernetes_own_spellings_keep_their_meaning(schedule, recurrence, zone):
    [converted] = cronjobs(cronjob(f"schedule: '{schedule}'")).schedules
    assert (converted["recurrence"], converted["zone"]) == (recurrence, zone)


def test_one_name_in_two_namespaces_gives_two_schedules():
    text = "".join(cronjob("schedule: '@daily'", f"name: a, namespace: {space}") for space in ("x", "y"))
    assert [each["name"] for each in cronjobs(text).schedules] == ["x.a", "y.a"]


def test_a_bad_cronjob_is_named_with_its_line():
    [(place, cause)] = cronjobs(cronjob("schedule: '@daily'\n  timeZone: PST")).faults
    assert (place, cause.partition(":")[0]) == ("f, line 7", "spec.timeZone")


def test_a_misspelt_kind_is_not_passed_over():
    [(_, cause)] = cronjobs(cronjob("schedule: '@daily'").replace("CronJob", "Cronjob")).faults
    assert "looks like a CronJob" in cause


def test_variables_that_every_job_repeats_count_toward_the_size_limit():
    variables = "".join(f"V{number}={'x' * 9000}\n" for number in range(20))
    with pytest.raises(BadFile, match="16 MiB of payloads"):
        crontab(variables + "@daily /bin/job\n" * 200)
