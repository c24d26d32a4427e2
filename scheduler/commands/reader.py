"""The loops that read the topic: one fetches and applies, one watches where it ends, and some serve single tenants."""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice

import psycopg
from confluent_kafka import Message

from scheduler import metrics
from scheduler.commands.assignment import BATCH, Assignment, Place
from scheduler.commands.backlog import Backlog, Record
from scheduler.commands.cpu_budget import CREDIT_S, FREE_S
from scheduler.commands.parsing import tenant_of
from scheduler.commands.topic import GroupMember, TopicAdmin, TopicMissing
from scheduler.operations.transactions import Resources
from scheduler.storage import command_positions, timer_holds
from scheduler.storage.command_positions import Fenced
from schemas.errors import DuecourseError, Unavailable
from schemas.kafka import KafkaConnection
from schemas.loop import Loop

log = logging.getLogger(__name__)

KAFKA_AWAITED = timedelta(seconds=30)
_IDLE_WAIT_S = 0.2
_LOOK_EVERY_S = 0.3
_COMMIT_EVERY_S = 1
_RECORDS_PER_TURN = 100


class Reader(Loop):
    """Fetches the records of this process's partitions, and applies them in batches."""

    name = "commands"

    def __init__(self, resources: Resources, kafka: KafkaConnection, topic: str, group: str) -> None:
        super().__init__()
        self.resources = resources
        self.assignment: Assignment | None = None
        self.has_joined = False
        self.on_set_aside: Callable[[], None] = lambda: None
        self._kafka, self._topic, self._group = kafka, topic, group
        self._admin = TopicAdmin(kafka, topic)
        self._member: GroupMember | None = None
        self._generation = 0  # the member's, for which `assignment` was made
        self._committed_at = 0.0

    @property
    def lag(self) -> int:
        return sum(backlog.stored.lag for backlog in self.assignment.backlogs.values()) if self.assignment else 0

    async def run_once(self) -> float:
        if obstacle := self.resources.obstacle():
            raise obstacle
        now = await self.now()  # While Postgres is down, this leaves the group and the queued records as they are.
        try:
            assignment = await self._fetch(now)
        except BaseException:
            await self.leave()
            raise
        if assignment and ((records := assignment.ready()) or assignment.has_news):
            await self._apply(assignment, records)
        return 0

    async def now(self) -> datetime:
        async with self.resources.database.connection() as conn:
            return await self.resources.clock.now(conn)

    async def leave(self) -> None:
        """Drop all that was fetched. The next pass joins the group again, and starts from the stored positions."""
        member, self._member, self.assignment, self._generation = self._member, None, None, 0
        if member:
            await asyncio.to_thread(member.close)

    async def _fetch(self, now: datetime) -> Assignment | None:
        admin, assignment = self._admin, self.assignment
        if assignment and assignment.fenced:
            await self.leave()
            assignment = None
        if self._member is None:
            await asyncio.to_thread(admin.describe)
            self._member = await asyncio.to_thread(GroupMember, self._kafka, self._topic, self._group)
        member = self._member
        queued = sum(map(len, assignment.ready().values())) if assignment else 0
        messages = await asyncio.to_thread(member.fetch, max(1, BATCH - queued), 0 if queued else _IDLE_WAIT_S)
        if member.generation != self._generation:
            self._generation, self.assignment = member.generation, None
            if member.assigned is not None:
                self.assignment, self.has_joined = await self._claim(member, member.assigned, now), True
            return None
        if assignment:
            # The consumer goes on at the same offsets in a topic that was made again, so that is checked each time.
            if messages or time.monotonic() - self._committed_at > _COMMIT_EVERY_S:
                await self._check_topic(assignment, member)
            _take(assignment, messages, now)
            if jumps := {number: each.cursor for number, each in assignment.backlogs.items() if each.jump()}:
                await asyncio.to_thread(member.seek, jumps)
        return assignment

    async def _check_topic(self, assignment: Assignment, member: GroupMember) -> None:
        if (await asyncio.to_thread(self._admin.describe)).id != assignment.topic_id:
            raise Unavailable(f"topic {self._topic} was made again, and is read from its start")
        if time.monotonic() - self._committed_at > _COMMIT_EVERY_S:
            member.commit({number: backlog.applied_offset for number, backlog in assignment.backlogs.items()})
            self._committed_at = time.monotonic()

    async def _claim(self, member: GroupMember, partitions: Sequence[int], now: datetime) -> Assignment | None:
        if not partitions:
            return None
        admin = self._admin
        topic = await asyncio.to_thread(admin.describe)
        async with self.resources.database.connection() as conn:
            positions = await command_positions.claim(conn, topic.id, partitions, topic.partitions, now)
        firsts = await asyncio.to_thread(admin.offsets, partitions, first=True)
        ends = await asyncio.to_thread(admin.offsets, partitions)
        backlogs = {}
        for stored in positions:
            number = stored.partition
            backlogs[number] = backlog = Backlog(stored, firsts.get(number, 0), ends.get(number, stored.next_offset))
            backlog.jump()
            if backlog.expired:
                metrics.COMMANDS_EXPIRED.inc(backlog.expired)
                lost = {"partition": number, "records": backlog.expired}
                log.error("Kafka dropped commands before they were applied", extra=lost)
        member.start({number: backlog.cursor for number, backlog in backlogs.items()})
        log.info("reading commands", extra={"topic": self._topic, "partitions": sorted(backlogs)})
        return Assignment(self.resources, self._topic, topic.id, backlogs)

    async def _apply(self, assignment: Assignment, records: Mapping[Place, Sequence[Record]]) -> None:
        try:
            await assignment.apply(records)
        except Fenced as notice:
            log.warning(str(notice))
        except Exception as error:
            if not records or not _may_be_a_commands_fault(error):
                raise
            assignment.set_aside |= dict.fromkeys(records, False)  # to find the one command, and reject it
        if assignment.set_aside:
            self.on_set_aside()


class EndWatcher(Loop):
    """Notes where the partitions end, from which follows up to when the topic has been read."""

    name = "commands_ends"

    def __init__(self, reader: Reader, admin: TopicAdmin) -> None:
        super().__init__()
        self._reader = reader
        self._admin = admin
        self._unreachable_since: datetime | None = None

    async def run_once(self) -> float:
        reader, assignment = self._reader, self._reader.assignment
        now, admin = await reader.now(), self._admin
        try:
            if assignment is None:
                await asyncio.to_thread(admin.describe)
                ends = {}
            else:
                ends = await asyncio.to_thread(admin.offsets, list(assignment.backlogs))
        except Unavailable as error:
            if isinstance(error, TopicMissing) or error.cause == "kafka_unreachable":
                await self._release_timers(now)
            raise
        self._unreachable_since = None
        if assignment:
            for number, end in ends.items():
                assignment.backlogs[number].note_end(now, end)
            assignment.has_news = True
        return _LOOK_EVERY_S

    async def _release_timers(self, now: datetime) -> None:
        """End the hold once Kafka has been down for a while. No producer can cancel a timer then either."""
        self._unreachable_since = self._unreachable_since or now
        if now - self._unreachable_since >= KAFKA_AWAITED:
            async with self._reader.resources.database.connection() as conn:
                if await timer_holds.release_silent(conn, now - KAFKA_AWAITED / 2):
                    log.warning("the topic of commands cannot be reached, so timers no longer wait for it")


class TenantTurns(Loop):
    """Applies the commands of tenants that were set aside, one tenant in each transaction and in slices of time."""

    name = "commands_aside"

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self._reader = reader

    async def run_once(self) -> float:
        assignment = self._reader.assignment
        turns = assignment.set_aside if assignment else {}
        place = next((each for each, taken in turns.items() if not taken), None)
        if assignment is None or place is None:
            return 1
        assignment.set_aside[place] = stays = True
        try:
            stays = await self._take_turn(assignment, place)
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected, Fenced):
            pass
        finally:
            del assignment.set_aside[place]
            if stays and assignment.queued(place):
                assignment.set_aside[place] = False
        return 1 if assignment.fenced else 0

    async def _take_turn(self, assignment: Assignment, place: Place) -> bool:
        """Apply some of the tenant's records. Return whether it still needs transactions of its own."""
        records = list(islice(assignment.queued(place), _RECORDS_PER_TURN))
        while records:
            try:
                result, spent_s = await assignment.apply({place: records}, alone=True)
                return bool(result.set_aside) or spent_s > CREDIT_S + FREE_S * result.done.total()
            except Exception as error:
                if not _may_be_a_commands_fault(error):
                    raise
                if len(records) == 1:
                    await assignment.apply({place: records}, alone=True, failure=_as_refusal(error, records[0]))
                    return True
            records = records[: len(records) // 2]
        return False


def _take(assignment: Assignment, messages: Sequence[Message], now: datetime) -> None:
    for message in messages:
        backlog, offset = assignment.backlogs[message.partition() or 0], message.offset() or 0
        if message.error():
            backlog.move_cursor(offset)
        else:
            backlog.add(offset, tenant_of(message.key(), message.value()), message.value(), now)
    assignment.has_news |= bool(messages)


def _may_be_a_commands_fault(error: Exception) -> bool:
    """Return whether trying again could fail in the same way for ever. An outage never counts against a command."""
    if isinstance(error, psycopg.Error):
        return isinstance(error, psycopg.DataError | psycopg.IntegrityError)
    return not isinstance(error, Unavailable | Fenced | OSError | MemoryError)


def _as_refusal(error: Exception, record: Record) -> DuecourseError:
    if isinstance(error, DuecourseError):
        return error
    # The error's message may quote a payload, so only its type and place are logged.
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    where = {"partition": record.partition, "offset": record.offset, "error": type(error).__name__, "frames": frames}
    log.error("a command could not be applied", extra=where)
    return DuecourseError("the service failed on this command; its log has the details", cause="internal_error")
