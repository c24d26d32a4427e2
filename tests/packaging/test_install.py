"""Duecourse as its users get it: installed in a clean environment, away from this checkout."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest

from scheduler.localstack.account import unprivileged_account
from scheduler.localstack.programs import FETCHED_POSTGRES, Programs
from tests.localstack.dev_run import Dev, assert_a_schedule_reaches_kafka
from tests.support.processes import CHECKOUT
from tests.support.servers import open_folder

# These download a few hundred megabytes.
pytestmark = pytest.mark.timeout(1200)


def run(*command, cwd=None):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True, umask=0o022)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def copy_of_source(destination):
    ignored = [line.strip("/") for line in (CHECKOUT / ".gitignore").read_text().split()]
    return shutil.copytree(CHECKOUT, destination, ignore=shutil.ignore_patterns(".git", *ignored))


def install(requirement, venv, python=sys.executable):
    """Gives the `duecourse` command of a new environment."""
    run(python, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-compile", requirement)
    return [venv / "bin/duecourse"]


def python_for(account, folder):
    """This interpreter, or a copy of it when it lives in root's home. Gives the variables that it needs, too."""
    base = Path(sys.base_prefix)
    if account is None or account.can_reach(base):
        return sys.executable, {}
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    shutil.copytree(base / "lib", folder / "lib", ignore=shutil.ignore_patterns("site-packages", "test", "*.a"))
    (folder / "bin").mkdir()
    return shutil.copy(base / "bin" / name, folder / "bin"), {"LD_LIBRARY_PATH": folder / "lib"}


def test_a_built_wheel_runs_the_main_job_for_an_ordinary_user(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", copy_of_source(tmp_path / "source"))
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    account = unprivileged_account()
    user = {"user": account.uid, "group": account.gid, "extra_groups": []} if account else {}
    # Fill the cache, which the user then only reads. The next test is the one that fetches.
    programs = Programs()
    assert programs.postgres() and programs.java and programs.kafka_classpath

    with open_folder() as place:
        python, settings = python_for(account, place / "python")
        command = install(f"{wheel}[local]", place / "venv", python)
        home = place / "home"
        (home / "schemas").mkdir(parents=True)
        (home / "schemas/__init__.py").write_text("raise SystemExit('the user has a package of the same name')")
        if account:
            account.give(home)
        settings |= {"HOME": home, "DUECOURSE_LOCAL_CACHE": programs.cache}

        with Dev(home / "stack", "--no-demo", command=command, settings=settings, cwd=home, **user) as dev:
            assert_a_schedule_reaches_kafka(dev.wait_ready())
            assert 0 not in {process.uids().effective for process in dev.survivors()}
            assert "demo/" not in dev.output()
            assert dev.end(signal.SIGTERM) == 0
            assert dev.survivors() == []


def test_an_install_from_git_in_a_private_home_fetches_every_program_and_runs_the_main_job(tmp_path):
    home = tmp_path / "home"
    home.mkdir(mode=0o700)  # as root's is
    checkout = copy_of_source(home / "checkout")
    run("git", "init", "--quiet", cwd=checkout)
    run("git", "add", ".", cwd=checkout)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run("git", *author, "commit", "--quiet", "--message=Snapshot", cwd=checkout)
    command = install(f"duecourse[local] @ git+file://localhost{quote(str(checkout))}", home / "venv")

    with open_folder() as place:
        cache = place / "program cache"
        settings = {"DUECOURSE_LOCAL_FETCH": "1", "DUECOURSE_LOCAL_CACHE": cache}
        with Dev(checkout / ".duecourse", "--no-demo", command=command, settings=settings, cwd=checkout) as dev:
            assert_a_schedule_reaches_kafka(dev.wait_ready(timeout=900))
            for program in ("Java and Maven", "Apache Kafka", f"PostgreSQL {FETCHED_POSTGRES}"):
                assert f"Fetching {program}" in dev.output()
            for server in ("postgres/postgres.pid", "kafka/kafka.pid"):
                assert Path(dev.child(server).cmdline()[0]).is_relative_to(cache)
            assert (dev.folder / "postgres/store").is_symlink() == (os.geteuid() == 0)
            assert dev.end(signal.SIGINT) == 0
            assert dev.survivors() == []
