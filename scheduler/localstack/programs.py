"""Finds Postgres, Java, Maven and Kafka on this machine, and fetches what is missing into a shared cache."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from scheduler.localstack.account import unprivileged_account
from scheduler.localstack.errors import LocalStackError
from scheduler.localstack.files import try_lock
from scheduler.localstack.process import Process
from scheduler.localstack.truststore import write_java_truststore

KAFKA_VERSION = "4.4.0"
OLDEST_POSTGRES = 15
FETCHED_POSTGRES = 18
OLDEST_JAVA = (17,)
OLDEST_MAVEN = (3, 8)

# Debian, Red Hat and Homebrew keep the server's programs off PATH.
_POSTGRES_FOLDERS = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql@*/bin")
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"


def default_cache() -> Path:
    if chosen := os.environ.get("DUECOURSE_LOCAL_CACHE"):
        return Path(chosen).absolute()
    if os.geteuid() == 0:
        return Path("/var/cache/duecourse")  # `nobody` runs Postgres, and cannot enter root's home
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "duecourse"


def fetch_is_forced() -> bool:
    return os.environ.get("DUECOURSE_LOCAL_FETCH", "").lower() not in ("", "0", "false", "no", "off")


def _version(program: str | Path, flag: str, pattern: str) -> tuple[int, ...]:
    """Return the program's version, or an empty one if it is missing or does not run."""
    try:
        answer = subprocess.run([program, flag], capture_output=True, text=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ()
    found = re.search(pattern, answer.stdout + answer.stderr)
    return tuple(int(part) for part in found.groups()) if found else ()


def _installed_postgres() -> Iterator[tuple[int, Path]]:
    folders = [folder for pattern in _POSTGRES_FOLDERS for folder in Path("/").glob(pattern)]
    if on_path := shutil.which("postgres"):
        folders.append(Path(on_path).resolve().parent)
    account = unprivileged_account()
    for folder in folders:
        version = _version(folder / "postgres", "--version", r"\(PostgreSQL\) (\d+)")
        if version and (folder / "initdb").exists() and (account is None or account.can_reach(folder)):
            yield version[0], folder


@dataclass
class Programs:
    cache: Path = field(default_factory=default_cache)
    always_fetch: bool = field(default_factory=fetch_is_forced)
    report: Callable[[str], None] = lambda _progress: None

    def postgres(self, major: int | None = None) -> Path:
        """Return the folder of `initdb` and `postgres`. Existing data needs the `major` version that made it."""
        if not self.always_fetch:
            for version, folder in sorted(_installed_postgres(), reverse=True):
                if version == major or (major is None and version >= OLDEST_POSTGRES):
                    return folder
        major = major or FETCHED_POSTGRES
        folder = self.conda_packages(f"postgresql-{major}", f"PostgreSQL {major}", f"postgresql={major}") / "bin"
        account = unprivileged_account()
        if account is not None and not account.can_reach(folder):
            raise LocalStackError(f"Postgres runs as `nobody`, who cannot reach {folder}: move DUECOURSE_LOCAL_CACHE")
        return folder

    @cached_property
    def java(self) -> Path:
        home = os.environ.get("JAVA_HOME")
        candidates = [] if self.always_fetch else [home and f"{home}/bin/java", shutil.which("java")]
        for candidate in candidates:
            if candidate and _version(candidate, "-version", r'version "(\d+)') >= OLDEST_JAVA:
                return Path(candidate)
        return self._fetched_java() / "lib/jvm/bin/java"

    @cached_property
    def kafka_classpath(self) -> str:
        folder = self._installed(f"kafka-{KAFKA_VERSION}", f"Apache Kafka {KAFKA_VERSION}", self._copy_kafka_jars)
        return str(folder / "libs" / "*")

    def conda_packages(self, name: str, title: str, *specs: str) -> Path:
        """Return the prefix of packages from conda-forge, fetching them on first use."""

        def fetch(prefix: Path, installer: Process) -> None:
            downloads = prefix / ".downloads"
            installer.run([sys.executable, "-P", "-m", "scheduler.localstack.conda", prefix, downloads, *specs])
            shutil.rmtree(downloads)

        return self._installed(name, title, fetch)

    def _fetched_java(self) -> Path:
        return self.conda_packages("java", "Java and Maven", "openjdk>=17", "maven>=3.8,<4")

    def _copy_kafka_jars(self, folder: Path, installer: Process) -> None:
        env = dict(os.environ)
        options = [f"-Dkafka.version={KAFKA_VERSION}", "-DincludeScope=runtime", "-DoutputDirectory=libs"]
        options.append(f"-Dmaven.repo.local={Path.home() / '.m2' / 'repository'}")
        maven: str | Path = "mvn"
        if self.always_fetch or _version(maven, "--version", r"Maven\D*(\d+)\.(\d+)") < OLDEST_MAVEN:
            prefix = self._fetched_java()
            maven = prefix / "bin/mvn"
            env["JAVA_HOME"] = str(prefix / "lib/jvm")
            truststore = folder / "authorities.p12"
            if "trustStore" not in env.get("MAVEN_OPTS", "") and write_java_truststore(truststore):
                options.append(f"-Djavax.net.ssl.trustStore={truststore}")
        pom = shutil.copy(Path(__file__).with_name("pom.xml"), folder)
        installer.run([maven, "--batch-mode", "--quiet", "--strict-checksums", "-f", pom, *options, _COPY_JARS], env)

    def _installed(self, name: str, title: str, install: Callable[[Path, Process], None]) -> Path:
        """Install under a lock and mark it complete last, so that a rival or an interruption leaves no half."""
        folder = self.cache / name
        complete = folder / ".complete"
        if complete.exists():
            return folder
        if not self.cache.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            self.cache.chmod(0o755)
        with (self.cache / f"{name}.lock").open("w") as lock:
            if not try_lock(lock):
                self.report(f"Waiting for another process to fetch {title}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                self.report(f"Fetching {title} into {self.cache} (only once)")
                installer = Process(f"fetch-{name}", self.cache)
                installer.stop()
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                folder.chmod(0o755)
                install(folder, installer)
                complete.touch()
        return folder
