"""Every committed state of the projections, against what the platform published."""

from itertools import pairwise

from tests.faults.history import grouped


def projections_never_go_back(history):
    published = {standing[:4] for standing in history.published}
    for states in grouped(history.projected, "tenant", "projection").values():
        yield from (f"no platform event says {state}" for state in states if state[:4] not in published)
        for before, after in pairwise(states):
            if after.rank < before.rank:
                yield f"the {after.projection} of {after.tenant} went back from {before.rank} to {after.rank}"


def projections_end_at_the_newest_event(history):
    projected = grouped(history.projected, "tenant", "projection")
    for key, events in grouped(history.published, "tenant", "projection").items():
        newest = max(events, key=lambda event: event.rank)
        if not projected[key] or projected[key][-1][:4] != newest[:4]:
            yield f"the {newest.projection} of {newest.tenant} did not end at {newest.rank}, {newest.value}"
