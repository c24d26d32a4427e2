import shutil
import subprocess
import tomllib

import pytest

from tests.support.processes import CHECKOUT, environment


def planned(folder, *arguments):
    """What make would run in a fresh checkout."""
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, folder)
    env = environment({"MAKEFLAGS": "", "ARGS": "", "JOBS": "3"})
    return subprocess.run(["make", "--dry-run", *arguments], cwd=folder, env=env, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("target", "extra", "command"),
    [
        ("dev", "local", ".venv/bin/duecourse dev"),
        ("test", "test", ".venv/bin/pytest --numprocesses 3 --dist loadfile"),
        ("bench", "test", ".venv/bin/python -m tests.benchmarks"),
        ("chaos", "test", ".venv/bin/python -m tests.faults"),
    ],
)
def test_a_target_sets_up_its_environment_and_passes_on_its_arguments(tmp_path, target, extra, command):
    plan = planned(tmp_path, target, "ARGS=--help")

    assert plan.index("-m venv .venv") < plan.index(f"'.[{extra}]'") < plan.index(f"{command} --help")


def test_make_test_runs_every_check(tmp_path):
    plan = planned(tmp_path, "test").splitlines()

    for check in ("ruff check", "ruff format --check", "mypy", "lint-imports"):
        assert f".venv/bin/{check}" in plan


def test_an_image_is_built_from_every_package_and_nothing_else():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    rules = (CHECKOUT / ".dockerignore").read_text().splitlines()

    assert "*" in rules
    admitted = {rule.removeprefix("!") for rule in rules if rule.startswith("!")}
    assert admitted == {*packages, "pyproject.toml", project["project"]["readme"]}
