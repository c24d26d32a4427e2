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


@pytest.mark.parametrize(
    ("text", "users"),
    [
        ("@daily deploy /bin/job\n@daily _mirror /bin/job", ["deploy", "_mirror"]),
        ("@daily deploy cd /srv && make", ["deploy"]),
        ("# m h dom mon dow user  command\n@daily deploy /bin/job", ["deploy"]),
        ("@daily root -n /bin/job", ["root"]),
        ("# m h  dom mon dow   command\n@daily deploy /bin/job", [None]),
        ("@daily deploy /srv\n@daily /bin/job", [None, None]),
        ("@daily deploy --all", [None]),
        ("@daily docker system prune", [None]),
        ("@daily deploy >/dev/null", [None]),
        ("@daily backup.sh /srv", [None]),
    ],
)
def test_the_lines_tell_whether_there_is_a_user_column(text, users):
    assert [each["payload"].get("user") for each in crontab(text).schedules] == users


@pytest.mark.parametrize(
    "text", ["@daily deploy /bin/job", "@daily docker /bin/job", "@daily www-data php a.php\n@daily /bin/job"]
)
def test_a_word_that_may_be_a_user_or_a_command_is_not_guessed(text):
    with pytest.raises(BadFile, match=r"line 1: cannot tell .*--system.*--no-system"):
        crontab(text)


def test_the_flags_of_cron_are_not_part_of_the_command():
    converted = crontab("@daily /bin/job -s\n@daily -n /bin/job -s\n@daily -q\t-ns /bin/job -s")
    assert [each["payload"]["command"] for each in converted.schedules] == ["/bin/job -s"] * 3
    assert [each.get("overlap_policy") for each in converted.schedules] == [None, None, "skip"]
    assert [text[:2] for _, text in converted.notes] == ["-n", "-n", "-q", "-s"]


@pytest.mark.parametrize(
    ("times", "allowed"),
    [
        ("~ * * * *", [f"{n} * * * *" for n in range(60)]),
        ("10~12,45 ~1 * * *", [f"{m},45 {h} * * *" for m in (10, 11, 12) for h in (0, 1)]),
        ("~/4 * * * *", [f"{n}-59/4 * * * *" for n in range(4)]),
        ("0 0 26~ * *", [f"0 0 {n} * *" for n in (26, 27, 28)]),
        ("0 0 * * Mon~wed", [f"0 0 * * {n}" for n in (1, 2, 3)]),
    ],
)
def test_a_random_value_is_drawn_repeatably_from_its_range(times, allowed):
    text = "".join(f"{times} /bin/job {number}\n" for number in range(600))
    drawn = [each["recurrence"]["cron"] for each in crontab(text).schedules]
    assert set(drawn) == set(allowed)
    assert crontab(f"{times} /bin/job 7").schedules[0]["recurrence"]["cron"] == drawn[7]


def test_a_job_that_is_never_due_is_left_out_with_a_note():
    manifests = cronjob("schedule: 0 5 31 4,6 *", "name: parked") + cronjob("schedule: '@daily'")
    for converted in (crontab("0 0 30 2 * /bin/parked\n@daily /bin/a"), cronjobs(manifests)):
        assert [each["name"][0] for each in converted.schedules] == ["a"]
        assert not converted.faults and "never due" in converted.notes[0][1]


@pytest.mark.parametrize(
    "text",
    [
        "{{- if .Values.on }}\n" + cronjob("schedule: '@daily'") + "{{- end }}",
        cronjob("schedule: {{ .schedule }}"),
        cronjob("schedule: '@daily'").replace("image: x", "image: 'x:{{ $.Values.tag | default 1 }}'"),
        cronjob("schedule: '@daily'", """name: '{{ include "chart.name" . }}'"""),
    ],
)
def test_a_helm_template_is_refused_as_one(text):
    assert is_manifest(Source("f", text))
    with pytest.raises(BadFile, match=r"Helm template.*`helm template"):
        cronjobs(text)


def test_braces_that_are_meant_for_the_job_stay():
    [converted] = cronjobs(cronjob("schedule: '@daily'").replace("image: x", "args: ['{{ .ID }}']")).schedules
    assert converted["payload"] == {"args": ["{{ .ID }}"]}


@pytest.mark.parametrize("afterwards", ["suspend: false", ""])
def test_a_cronjob_that_is_no_longer_suspended_resumes(call, afterwards):
    for suspend, state in (("suspend: true", "paused"), (afterwards, "live")):
        (schedule,) = cronjobs(cronjob(f"schedule: '@yearly'\n  {suspend}")).schedules
        call("POST", "/apply", {"schedules": [schedule]})
        assert call("GET", "/schedules/a")["state"] == state


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 9 * * *", "expected five time fields"),
        ("0 9 * * /bin/job now", "bad day-of-week field"),
        ("0 0 9 * * * /bin/job", "sixth time field"),
        ("CRON_TZ=Mars/Olympus", "not an IANA time zone"),
        ("30~10 * * * * /bin/job", "bad minute field"),
        ("0 9 * * ~/bin/job now", "bad day-of-week field"),
        ("@daily -x /bin/job", "-x is not a flag"),
        ("@daily -n", "a command must follow"),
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
