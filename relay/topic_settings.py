"""The settings that we declare for our topics, and how a topic's own values compare with them."""

from collections.abc import Mapping
from typing import NamedTuple

_DAY_MS = 24 * 3600 * 1000
RETENTION_MS = 14 * _DAY_MS


class SettingDrift(NamedTuple):
    name: str
    value: str  # the declared one
    risk: str | None  # what would be lost by setting it


def declared_settings(min_insync_replicas: int) -> dict[str, str]:
    return {
        "retention.ms": str(RETENTION_MS),
        "retention.bytes": "-1",
        # Kafka deletes whole segments, so a record outlives the retention by up to this long.
        "segment.ms": str(_DAY_MS),
        "cleanup.policy": "delete",
        "min.insync.replicas": str(min_insync_replicas),
        "unclean.leader.election.enable": "false",
        "max.message.bytes": "1048588",  # Kafka's default, which the producers' batches assume
    }


def setting_drift(declared: Mapping[str, str], actual: Mapping[str, str]) -> list[SettingDrift]:
    """Return the settings that differ. Shorter segments and room for larger records are no drift."""
    drift = []
    for name, value in declared.items():
        found, risk = actual.get(name, value), None
        if found == value:
            continue
        match name:
            case "segment.ms" if int(found) < int(value):
                continue
            case "max.message.bytes" if int(found) > int(value):
                continue
            case "retention.ms" if not 0 <= int(found) < int(value):
                risk = "A shorter retention deletes records"
            case "cleanup.policy" if "delete" not in found:
                risk = "That policy deletes the records that are older than the retention"
            case "min.insync.replicas" if int(found) > int(value):
                risk = "Fewer replicas would confirm each write"
        drift.append(SettingDrift(name, value, risk))
    return drift
