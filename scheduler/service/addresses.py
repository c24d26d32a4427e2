"""Taking the addresses of servers out of a problem's text, for callers who have no token."""

import re
from collections.abc import Collection

from psycopg.conninfo import conninfo_to_dict

from scheduler.settings import Settings

HIDDEN = "[hidden]"

# Drivers also name servers that no setting does, such as a cluster's other brokers and a host name's addresses.
_ADDRESS_FORMS = (
    r'"[^"]*"',  # libpq quotes every host, socket, user and database
    r"(?<=user )'[^']*'",
    r"\('[^']*', \d+[^)]*\)",  # a socket address in Python
    r"\b\w+://[^\s,]*[^\s,:]",
    r"\[[\da-fA-F:.]*:[\da-fA-F:.]*\](?::\d+)?",
    r"(?<![\w:])(?:(?:[\da-fA-F]{1,4}:){7}[\da-fA-F]{1,4}|[\da-fA-F:]*::[\da-fA-F:.]*[\da-fA-F])(?![\w])",
    r"\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?",
    r"(?<![\w.:-])(?!\d{4}-\d\d-\d\dT|\d+:)[\w.-]+:\d+",  # a host and a port, but not a time
    r"(?<=')[\w-]+(?:\.[\w-]+)+(?=')",
    r"(?<=\bport )\d+",
)


def configured_hosts(settings: Settings) -> set[str]:
    """Return the hosts of Postgres and Kafka as the settings name them."""
    database = conninfo_to_dict(settings.dsn())
    hosts = f"{database.get('host', '')},{database.get('hostaddr', '')}".split(",")
    for server in (settings.kafka_bootstrap_servers or "").split(","):
        hosts.append(re.sub(r"^\w+://|:\d+$", "", server.strip()))
    return set(hosts) - {""}


def without_addresses(text: str, hosts: Collection[str]) -> str:
    """Replace `hosts`, and all that has the form of an address."""
    named = (rf"(?<![\w.-]){re.escape(host)}(?![\w-])" for host in sorted(hosts, key=len, reverse=True))
    return re.sub("|".join([*_ADDRESS_FORMS, *named]), HIDDEN, text)
