"""Many schedules at once, with every bad item listed."""

from collections.abc import Iterator, Sequence
from typing import Any

from scheduler.api.context import RequestContext, Response
from scheduler.api.inputs import validated
from scheduler.api.problems import MAX_FAULTS
from scheduler.operations import schedules
from schemas.api.definition import NamedDefinition
from schemas.api.queries import DryRunQuery
from schemas.api.schedules import ApplyBody, PruneScope
from schemas.errors import InvalidInput

MODELS_KEPT = 1000

# An item's index, its field and the cause.
_Fault = tuple[int, str, str]


async def apply_schedules(context: RequestContext, body: ApplyBody, query: DryRunQuery) -> Response:
    prune = body.prune.labels if isinstance(body.prune, PruneScope) else body.prune
    if prune is not None and not prune:
        raise InvalidInput("prune", "must have at least one label, or it would delete every schedule not listed")
    dry_run = body.dry_run or query.dry_run
    by_index, faults = _read_items(body.schedules)
    indexes = list(by_index)

    def items() -> Iterator[NamedDefinition]:
        return (item or validated(NamedDefinition, body.schedules[index]) for index, item in by_index.items())

    async with context.tenant_transaction() as tx:
        if not faults:
            try:
                applied = await schedules.apply(tx, items(), prune, dry_run=dry_run)
            except InvalidInput:
                if not (faults := await schedules.check_items(tx, items())):
                    raise
            else:
                return Response({"dry_run": dry_run, **vars(applied)})
        else:
            faults += [(indexes[at], field, cause) for at, field, cause in await schedules.check_items(tx, items())]
        listed = [_described(fault, body.schedules[fault[0]]) for fault in sorted(faults, key=lambda fault: fault[0])]
        raise InvalidInput(*listed[0], listed[1:])


def _read_items(given: Sequence[Any]) -> tuple[dict[int, NamedDefinition | None], list[_Fault]]:
    """The good items by index. A model is large, so beyond `MODELS_KEPT` it is None, to be made again when needed."""
    items: dict[int, NamedDefinition | None] = {}
    faults: list[_Fault] = []
    for index, item in enumerate(given):
        try:
            model = validated(NamedDefinition, item)
            items[index] = model if index < MODELS_KEPT else None
        except InvalidInput as error:
            faults += [(index, field, cause) for field, cause in error.faults]
            if len(faults) >= MAX_FAULTS:
                break
    return items, faults


def _described(fault: _Fault, item: Any) -> tuple[str, str]:
    index, field, cause = fault
    name = item.get("name") if isinstance(item, dict) else None
    path = f"schedules[{index}]" if field == "body" else f"schedules[{index}].{field}"
    return path, f"{cause} (schedule {name[:128]})" if isinstance(name, str) else cause
