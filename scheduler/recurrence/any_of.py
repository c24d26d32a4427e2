"""The fires of `any`: every instant that one of its rules gives."""

from collections.abc import Callable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from scheduler.recurrence.series import Series, check_footprint, first_of, skipped_wall_of
from scheduler.recurrence.zones import OtherZone
from schemas.errors import InvalidInput

FIELD = "recurrence.any"


class AnySeries(Series):
    def __init__(self, builders: Sequence[Callable[[], Series]], zone: ZoneInfo) -> None:
        """Build the members, and raise the faults of all that are wrong. A zone named in one is raised first."""
        super().__init__(zone)
        self.members: list[Series] = []
        faults = []
        for index, build in enumerate(builders):
            try:
                self.members.append(member := build())
            except OtherZone as error:
                raise OtherZone(*member_faults(error, index)[0], error.named) from None
            except InvalidInput as error:
                faults += member_faults(error, index)
            else:
                self.footprint += member.footprint
                check_footprint(self.footprint, FIELD)
        if faults:
            raise InvalidInput(*faults[0], faults[1:])
        self.follows_wall_clock = any(each.follows_wall_clock for each in self.members)
        self.fires_in_both_passes = any(
            each.fires_in_both_passes or not each.follows_wall_clock for each in self.members
        )

    def describe(self) -> str:
        zone = f" ({self.zone.key})"
        first, *others = dict.fromkeys(member.describe() for member in self.members)
        text = "; and ".join([first, *(other[0].lower() + other[1:] for other in others)])
        return text.replace(zone, "") + zone if all(each.endswith(zone) for each in (first, *others)) else text

    def clock_note(self, instant: datetime) -> str | None:
        firing = [member for member in self.members if member.fires_at(instant)]
        return next(filter(None, (member.clock_note(instant) for member in firing or self.members)), None)

    def _first_from(self, instant: int) -> int | None:
        return first_of(self.members, instant)

    def _skipped_wall(self, fire: int) -> int | None:
        return skipped_wall_of(self.members, fire)


def member_faults(error: InvalidInput, index: int) -> list[tuple[str, str]]:
    """Return the faults of one rule, with fields that say which member of `any` it is."""
    return [(f"{FIELD}[{index}]{field.removeprefix('recurrence')}", cause) for field, cause in error.faults]
