"""Making both groups read the topic again from its start."""

import asyncio

from schemas.errors import Conflict
from schemas.kafka import KafkaConnection
from streams.cluster import Cluster
from streams.groups import consumer_groups
from streams.offsets import lag


def rewind(kafka: KafkaConnection, topic: str, group_prefix: str = "scheduler") -> int:
    """Move both groups to the start, and return how many offsets each has to read. Call it outside an event loop."""
    return asyncio.run(_rewind(Cluster(kafka), topic, [group.name for group in consumer_groups(group_prefix)]))


async def _rewind(cluster: Cluster, name: str, groups: list[str]) -> int:
    topic = await cluster.describe(name)
    for group in groups:
        if await cluster.has_members(group):
            raise Conflict(
                f"streams is still running in the group {group}; stop every process that has that role and try again "
                "(a killed one leaves the group after 10 seconds)"
            )
    firsts = await cluster.firsts(topic)
    for group in groups:
        await cluster.move_group(group, topic, firsts)
    return lag(firsts, await cluster.ends(topic))
