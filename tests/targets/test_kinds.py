import subprocess
import sys
from typing import get_args

from scheduler.targets.registry import KINDS
from schemas.vocabulary import TargetKind


def test_every_kind_in_the_vocabulary_has_a_class_and_no_webhook_relies_on_a_grant():
    assert list(KINDS) == list(get_args(TargetKind))
    assert not [kind.name for kind in KINDS.values() if kind.is_webhook and kind.grant]


def test_the_api_loads_neither_the_kafka_client_nor_the_code_that_runs_commands():
    code = "import sys, scheduler.api.role; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "scheduler.targets.registry" in loaded
    assert not {"confluent_kafka", "scheduler.targets.exec_sender"}.intersection(loaded)
