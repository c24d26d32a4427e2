"""Finds Chromium, gets it if the machine has none, and starts it without its own network traffic."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

PROGRAMS = (
    "chromium-headless-shell",  # It builds no windows, which saves the console's tests a third of their CPU.
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
FLAGS = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")
INSTALL_WITHIN_S = 300
# The first test that needs a browser may have to wait for its installation.
TIME_LIMIT = pytest.mark.timeout(2 * INSTALL_WITHIN_S + 180)
MISSING = "The console's tests need Chromium: run `apt-get install chromium`, or name it in DUECOURSE_TEST_CHROMIUM."


def launch(playwright):
    program = _find(playwright)
    if program is None:
        _install()
        program = _find(playwright)
    if program is None:
        pytest.fail(MISSING, pytrace=False)
    # Chromium refuses to start in its sandbox as root.
    return playwright.chromium.launch(executable_path=program, args=FLAGS, chromium_sandbox=os.geteuid() != 0)


def _find(playwright):
    if chosen := os.environ.get("DUECOURSE_TEST_CHROMIUM"):
        return chosen
    own = playwright.chromium.executable_path
    return next(filter(None, map(shutil.which, PROGRAMS)), own if Path(own).exists() else None)


@cache
def _install():
    """Debian's package where we may install one, as in a container or CI. Otherwise Playwright's, into its cache."""
    if os.geteuid() == 0 and shutil.which("apt-get"):
        commands = [["apt-get", "update"], ["apt-get", "install", "--yes", "--no-install-recommends", "chromium"]]
    else:
        commands = [[sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]]
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    for command in commands:
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=INSTALL_WITHIN_S
            )
