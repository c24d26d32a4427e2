"""Every kind of target, by name."""

from collections.abc import Mapping

from scheduler.targets.exec import ExecKind
from scheduler.targets.http import HttpKind
from scheduler.targets.kind import Kind
from scheduler.targets.queue import QueueKind

KINDS: Mapping[str, Kind] = {kind.name: kind for kind in (HttpKind(), QueueKind(), ExecKind())}
