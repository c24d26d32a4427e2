"""The folder of one local stack, and what it keeps from one start to the next."""

import json
import secrets
from collections.abc import Mapping
from pathlib import Path

from scheduler.localstack.errors import LocalStackError
from scheduler.localstack.files import kept_text, try_lock, write_private


class StackFolder:
    """A stack's folder, locked by one `duecourse dev` until it is closed or that process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.env_file = self.path / "env"
        self._ports_file = self.path / "ports.json"
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = (self.path / "lock").open("a")
        if not try_lock(self._lock):
            self._lock.close()
            raise LocalStackError(f"another `duecourse dev` runs on {self.path}: stop it, or choose another --dir")
        self.withdraw()

    def token(self) -> str:
        return kept_text(self.path / "token", lambda: secrets.token_hex(24))

    def secret_keys(self) -> str:
        return kept_text(self.path / "secret-keys", lambda: secrets.token_hex(32))

    def last_ports(self) -> dict[str, int]:
        try:
            return {name: int(port) for name, port in json.loads(self._ports_file.read_text()).items()}
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            return {}

    def remember_ports(self, **ports: int) -> None:
        write_private(self._ports_file, json.dumps(self.last_ports() | ports))

    def publish(self, settings: Mapping[str, str]) -> None:
        """Write `env`, whose presence means that the stack is ready."""
        write_private(self.env_file, "".join(f"{name}={value}\n" for name, value in settings.items()))

    def withdraw(self) -> None:
        self.env_file.unlink(missing_ok=True)

    def close(self) -> None:
        self._lock.close()
