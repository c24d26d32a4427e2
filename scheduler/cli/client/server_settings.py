"""The server's own settings, for the commands that look at Postgres or Kafka as well as at the API."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from scheduler.cli.client.address import find_stack_file, read_stack_file, setting

if TYPE_CHECKING:
    from scheduler.settings import Settings

_SERVERS = ("DUECOURSE_DATABASE_URL", "DUECOURSE_KAFKA_BOOTSTRAP_SERVERS")


def server_settings(flags: Mapping[str, str]) -> "Settings | None":
    """Return the settings, or None if no server is named. Use a local stack's unless the URL points elsewhere."""
    if not any(os.environ.get(name) for name in _SERVERS):
        stack = read_stack_file(find_stack_file())
        url = setting(flags, "url")
        if not stack or (url and url.rstrip("/") != stack.get("DUECOURSE_URL")):
            return None
        os.environ.update({name: stack[name] for name in _SERVERS if name in stack})
    from scheduler.settings import load_settings

    return load_settings()
