"""Stepping the clock of a local Postgres with Debian's libfaketime. This machine's own clock stays as it is."""

import os
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from scheduler.localstack.postgres import Postgres
from tests.support.servers import open_folder


class FakeClock:
    """A wall clock for the processes that have `variables` in their environment. Their monotonic clocks are real."""

    def __init__(self, folder):
        libraries = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        assert libraries, "these tests need libfaketime: apt-get install faketime"
        self._file = folder / "faketime"
        self.variables = {
            "LD_PRELOAD": str(libraries[0]),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_DISABLE_SHM": "1",
            "NO_FAKE_STAT": "1",
        }
        self.set_ahead(0)

    def set_ahead(self, seconds):
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{seconds:+}\n")
        draft.chmod(0o644)
        draft.replace(self._file)

    def drive(self, postgres):
        """From its next start on."""
        postgres.process.launch = partial(postgres.process.launch, env=os.environ | self.variables)


@contextmanager
def postgres_on_fake_clock():
    """Gives a started Postgres and its `FakeClock`."""
    with open_folder() as folder:
        postgres, clock = Postgres(folder / "postgres"), FakeClock(folder)
        clock.drive(postgres)
        try:
            postgres.start()
            yield postgres, clock
        finally:
            postgres.destroy()
