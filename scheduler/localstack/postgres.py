"""PostgreSQL as a local process."""

import secrets
import shutil
import signal
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
from psycopg import sql

from scheduler.localstack.account import unprivileged_account
from scheduler.localstack.errors import LocalStackError
from scheduler.localstack.files import kept_text, write_private
from scheduler.localstack.ports import HOST, free_port
from scheduler.localstack.process import Process
from scheduler.localstack.programs import Programs
from scheduler.localstack.server import Server

USER = "duecourse"

# Where root keeps the data when `nobody` cannot reach the folder that was asked for.
_OPEN_PLACE = Path("/var/lib/duecourse")


def _default_settings() -> dict[str, str]:
    memory_mb = psutil.virtual_memory().total // 2**20
    return {
        "listen_addresses": HOST,
        "unix_socket_directories": "",
        "max_connections": "300",
        "shared_buffers": f"{min(512, memory_mb // 16)}MB",
        "max_wal_size": "4GB",
        "fsync": "on",
        "timezone": "UTC",
    }


class Postgres(Server):
    """A server with one superuser and a generated password. A change to `settings` applies at the next start."""

    def __init__(
        self,
        folder: Path,
        *,
        port: int | None = None,
        settings: Mapping[str, str] | None = None,
        programs: Programs | None = None,
    ) -> None:
        self.folder = folder.absolute()
        self.port = port or free_port()
        self.settings = _default_settings() | dict(settings or {})
        # SIGINT is the fast shutdown. SIGTERM would wait for every client to leave.
        self.process = Process("postgres", self.folder, stop_signal=signal.SIGINT)
        self._programs = programs or Programs()
        self._account = unprivileged_account()
        self._store = self.folder / "store"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._password = kept_text(self.folder / "password", lambda: secrets.token_hex(16))

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{USER}:{self._password}@{HOST}:{self.port}/{database}"

    def add_file(self, name: str, text: str) -> Path:
        """Store a file that only the server can read, such as a TLS key, and give its path for a setting."""
        path = self._prepared_store() / name
        write_private(path, text)
        if self._account is not None:
            self._account.give(path)
        return path

    def launch(self) -> None:
        self.process.stop()
        data = self._prepared_store() / "data"
        if not data.exists():
            self._initialise(data)
        programs = self._programs.postgres(major=int((data / "PG_VERSION").read_text()))
        _forget_dead_server(data)
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        self.process.launch([programs / "postgres", "-D", data, "-p", str(self.port), *options], account=self._account)

    def wait_ready(self) -> None:
        self.process.wait_until(self._answers)

    def has_database(self, name: str) -> bool:
        with psycopg.connect(self.url()) as connection:
            return bool(connection.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount)

    def create_database(self, name: str) -> str:
        """Create the database unless it exists, and return its URL."""
        if not self.has_database(name):
            with psycopg.connect(self.url(), autocommit=True) as connection:
                connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self.url(name)

    def destroy(self) -> None:
        """Kill the server and delete its data, wherever that is kept."""
        self.kill()
        shutil.rmtree(self._store.resolve(), ignore_errors=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url(), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    def _prepared_store(self) -> Path:
        """Return a folder that the server's account owns and can reach."""
        if self._store.is_symlink() and not self._store.exists():
            raise LocalStackError(
                f"Postgres's data at {self._store.readlink()} is gone: delete {self.folder} to start anew"
            )
        if not self._store.exists():
            if self._account is None or self._account.can_reach(self.folder):
                self._store.mkdir(mode=0o700)
            else:
                _OPEN_PLACE.mkdir(parents=True, exist_ok=True)
                _OPEN_PLACE.chmod(0o755)
                self._store.symlink_to(tempfile.mkdtemp(prefix="postgres-", dir=_OPEN_PLACE))
        if self._account is not None:
            self._account.give(self._store)
        return self._store.resolve()

    def _initialise(self, data: Path) -> None:
        """Run initdb under another name, so that an interrupted start never leaves half a cluster."""
        initdb = Process("initdb", self.folder)
        initdb.stop()
        draft = data.with_name("draft")
        shutil.rmtree(draft, ignore_errors=True)
        password_file = self.add_file("password", self._password)
        options = ["--encoding=UTF8", "--locale=C", "--auth=scram-sha-256", f"--pwfile={password_file}"]
        initdb.run([self._programs.postgres() / "initdb", "-D", draft, "-U", USER, *options], account=self._account)
        password_file.unlink()
        draft.rename(data)


def _forget_dead_server(data: Path) -> None:
    """Remove a stale lock file. Postgres takes a zombie, or any process with its old pid, for a running server."""
    lock = data / "postmaster.pid"
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        owner = psutil.Process(int(lock.read_text().partition("\n")[0]))
        if owner.status() == psutil.STATUS_ZOMBIE or owner.name() != "postgres":
            lock.unlink()
