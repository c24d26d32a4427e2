"""The account that runs Postgres, which refuses to run as root."""

import os
import pwd
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int

    def can_reach(self, folder: Path) -> bool:
        answer = subprocess.run(["/bin/test", "-x", folder], user=self.uid, group=self.gid, extra_groups=[], cwd="/")
        return answer.returncode == 0

    def give(self, path: Path) -> None:
        os.chown(path, self.uid, self.gid)


def unprivileged_account() -> Account | None:
    """Return `nobody` for root, and None for anyone else, who runs Postgres under their own name."""
    if os.geteuid() != 0:
        return None
    entry = pwd.getpwnam("nobody")
    return Account(entry.pw_uid, entry.pw_gid)
