"""Putting and deleting many tenants' schedules in order, with a few statements for them all.

All that the changes depend on is locked and read first. Each change is then checked and planned in memory, by the
functions that the API uses, and sees the changes before it. A refused one leaves no trace.

A put is read some time after it was sent, so it treats time differently from a request. A one-off whose instant has
passed still runs, under its missed policy. A due one-off that no worker has decided is replaced, and does not run.

A run's id contains its schedule's. A put that creates a schedule therefore determines that id, so that a restored
database, which reads the put again, repeats its runs under the same ids.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.placement import Placement
from scheduler.decisions.scheduling.timeline import LONG_AGO
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.ids import trigger_id_for_command
from scheduler.operations import calendar_moves, lifecycle
from scheduler.operations.drafts import Draft, Referents, Sealed, check_sealed, mark_past, new_draft, only_instant
from scheduler.operations.lifecycle import LockedSchedule, Stopped
from scheduler.operations.quotas import ScheduleCounts, check_quota
from scheduler.operations.runs import check_in_history
from scheduler.operations.schedule_writer import PlannedVersion, announce_version, plan_version, store_versions
from scheduler.operations.transactions import Transaction, refuse_if_blocked
from scheduler.recurrence import Calendar, parse
from scheduler.recurrence.anchored import instant_in
from scheduler.recurrence.dialects import is_one_off
from scheduler.storage import one_offs, open_runs, parsed_calendars, placements, service_switches, triggers, versions
from scheduler.storage.one_offs import OneOff
from scheduler.storage.targets import Target, targets_by_keys
from scheduler.storage.triggers import Trigger
from schemas.api.definition import Definition
from schemas.errors import Conflict, DuecourseError, InvalidInput
from schemas.schedule_fields import moves
from schemas.times import format_instant

Key = tuple[str, str]  # a tenant and a schedule's name

_NOTHING_SEALED = Sealed(None, None)
_MAX_STAGES = 8
_MANY_VERSIONS = 100  # Fewer cannot reach the limit on undecided versions.
_DELETED_WITHIN = timedelta(seconds=3)  # how soon after its run a worker deletes a finished timer


class Put(NamedTuple):
    key: Key
    definition: Definition
    size: int  # its encrypted parts are no longer than this
    asked_at: datetime
    command_id: str

    @property
    def new_trigger_id(self) -> str:
        return trigger_id_for_command(*self.key, self.command_id, self.asked_at)


class Delete(NamedTuple):
    key: Key


_Plan = PlannedVersion | Delete | None  # None if a put changes nothing


class MustWait(Exception):
    """The change is left for a transaction of its tenant's own, because it could delay or fail the others."""


@dataclass
class _Stage:
    """Changes that can be stored at once. A name that is used again after its deletion goes in the next stage."""

    versions: list[PlannedVersion] = field(default_factory=list)
    deletions: list[Stopped] = field(default_factory=list)


class ScheduleBatch:
    """The caller has the tenants' locks. Call `load`, then `put` and `delete` in order, then `store`.

    One step for all puts takes 40% less time than all steps for each put, as its code stays in the processor's caches.
    So after `load`, the caller may call `draft_ahead` for every put, and then `plan_ahead`. They change no result.
    """

    def __init__(self, tx: Transaction, tenants: Mapping[str, TenantPolicy], actor: str, *, alone: bool) -> None:
        """With `alone` the transaction is one tenant's, so it waits for locks and raises no `MustWait`."""
        self._tx = tx
        self._tenants = tenants
        self._actor = actor
        self._alone = alone
        self._now = LONG_AGO
        self._schedules: dict[Key, LockedSchedule] = {}
        self._must_wait: set[Key] = set()
        self._with_open_runs: Collection[str] = ()
        self._sealed: dict[str, Sealed] = {}  # by version id
        self._targets: dict[str, dict[str, Target]] = defaultdict(dict)
        self._calendars: dict[str, set[str]] = defaultdict(set)
        self._to_follow: Mapping[str, Mapping[str, tuple[int, Calendar]]] = {}
        self._placements: dict[str, Placement | None] = {}  # by version id
        self._already_run: set[OneOff] = set()
        self._restored_through = LONG_AGO  # A put from before this may have been applied, and lost in a restore.
        self._used_ids: Collection[str] = ()  # of the ids that the puts would give to new schedules
        self._counts: dict[str, int] = {}
        self._ahead: dict[Key, tuple[Put, Draft | _Plan]] = {}  # It holds until the name's next change.
        self._changes: list[tuple[int, PlannedVersion | LockedSchedule]] = []  # each a stage, and a put or a deletion
        self._stage_of = Counter[Key]()

    async def load(self, puts: Sequence[Put], deletes: Collection[Key], counts: ScheduleCounts) -> None:
        conn = self._tx.conn
        found = await triggers.ids_by_keys(conn, {*deletes, *(put.key for put in puts)})
        locked = await self._lock(found.values())
        self._schedules = {(each.trigger.tenant_id, each.trigger.name): each for each in locked}
        self._must_wait = found.keys() - self._schedules.keys()
        self._now = await self._tx.now()
        if puts and (lost := await service_switches.lost_period(conn)):
            self._restored_through = lost.through
        may_go = {*deletes, *(put.key for put in puts if put.asked_at <= self._restored_through)}
        if deleted := [self._schedules[key].trigger.trigger_id for key in may_go if key in self._schedules]:
            self._with_open_runs = (await open_runs.count(conn, deleted, 1)).keys()
        # A put can also delete its timer, and the next put of that name then creates one.
        may_go |= {key for key, count in Counter(put.key for put in puts).items() if count > 1}
        if new_ids := [put.new_trigger_id for put in puts if put.key in may_go or put.key not in self._schedules]:
            self._used_ids = (await triggers.by_ids(conn, new_ids)).keys()
        if puts:
            await self._load_for_puts(puts, counts)

    async def _lock(self, trigger_ids: Collection[str]) -> list[LockedSchedule]:
        """Lock the schedules once they have followed their calendars' edits. Leave out those that must wait."""
        conn = self._tx.conn
        locked = await lifecycle.lock(conn, trigger_ids, wait=self._alone)
        current = [each.version for each in locked]
        if self._alone:
            moved = await calendar_moves.move_now(self._tx, current)
            return await lifecycle.lock(conn, trigger_ids) if moved else locked
        outdated = await calendar_moves.outdated(conn, current)
        return [each for each in locked if each.trigger.trigger_id not in outdated]

    async def _load_for_puts(self, puts: Sequence[Put], counts: ScheduleCounts) -> None:
        conn = self._tx.conn
        named = {(put.key[0], name) for put in puts for name in put.definition.calendars}
        for entry in (entries := await parsed_calendars.listed(conn, named)):
            self._calendars[entry.tenant_id].add(entry.name)
        if not self._alone:
            parsed = {(entry.tenant_id, entry.name) for entry in entries if entry.cached()}
            self._must_wait |= {put.key for put in puts if self._parses_a_calendar(put, parsed)}
            puts = [put for put in puts if put.key not in self._must_wait]
        old = [(put, self._schedules[put.key].version) for put in puts if put.key in self._schedules]
        payloads = await versions.load_payloads(conn, {v.version_id for put, v in old if v.payload_bytes <= put.size})
        deliveries = await versions.load_deliveries(conn, [v for put, v in old if v.delivery_bytes <= put.size])
        self._sealed = {v.version_id: Sealed(payloads.get(v.version_id), deliveries.get(v.version_id)) for _, v in old}
        named = {(put.key[0], put.definition.target) for put in puts if put.definition.target}
        for target in await targets_by_keys(conn, named):
            self._targets[target.tenant_id][target.name] = target
        named = {(put.key[0], name) for put in puts if moves(put.definition) for name in put.definition.calendars}
        self._to_follow = await placements.calendars_to_follow(conn, entries, named)
        self._placements |= await placements.load_current(conn, [version for _, version in old])
        self._placements |= await placements.load_unplaced(conn, [version for _, version in old])
        passed = {OneOff(*put.key, at) for put in puts if (at := self._run_time_of(put)) and at <= self._now}
        self._already_run = await one_offs.already_run(conn, passed)
        quotas = {tenant_id: self._tenants[tenant_id].quota_triggers for tenant_id in self._tenants}
        most_added = Counter(put.key[0] for put in puts)
        room = {each: quota - added for each, added in most_added.items() if (quota := quotas[each]) is not None}
        self._counts = await counts.read(conn, room, has_deleted=self._tx.has_deleted)

    def _parses_a_calendar(self, put: Put, parsed: Collection[Key]) -> bool:
        """Return whether the put, or the version that it replaces, moves by a calendar that is not in the cache."""
        schedule = self._schedules.get(put.key)
        names = [*put.definition.calendars] if moves(put.definition) else []
        names += schedule.version.spec.calendars if schedule and schedule.version.placed else ()
        return any((put.key[0], name) not in parsed for name in names)

    def _run_time_of(self, put: Put) -> datetime | None:
        """Return when the one-off that a put sets would run, after any move."""
        instant = _instant_of(put)
        if instant is None or not moves(put.definition):
            return instant
        with suppress(InvalidInput):  # Drafting reports it.
            referents = self._referents(put.key[0])
            return new_draft(*put.key, put.definition, None, None, referents, self._now, put.asked_at).only_instant
        return None

    def _referents(self, tenant_id: str) -> Referents:
        return Referents(self._targets[tenant_id], self._calendars[tenant_id], self._to_follow.get(tenant_id, {}))

    def has_room_for(self, key: Key) -> bool:
        """Return whether a further change to this name fits in the batch."""
        return self._stage_of.get(key, 0) < _MAX_STAGES

    def draft_ahead(self, put: Put) -> None:
        """Do the first step of `put` early, for the first put of its name. That reports any fault."""
        if put.key not in self._ahead:
            with suppress(DuecourseError, MustWait):
                self._ahead[put.key] = put, self._draft(put)

    def plan_ahead(self, put: Put) -> None:
        """Do the second step early, after `draft_ahead`."""
        ahead = self._ahead.get(put.key)
        if ahead and ahead[0] is put and isinstance(ahead[1], Draft):
            del self._ahead[put.key]
            with suppress(DuecourseError):
                self._ahead[put.key] = put, self._plan(put, ahead[1])

    def put(self, put: Put) -> None:
        """Create or replace a schedule, or raise the error that the API would give."""
        ahead = self._ahead.pop(put.key, None)
        step = ahead[1] if ahead and ahead[0] is put else self._draft(put)
        planned = self._plan(put, step) if isinstance(step, Draft) else step
        if isinstance(planned, PlannedVersion) and self._was_gone_before_restore(put, planned.draft):
            self.delete(put.key)
            planned = self._plan(put, self._draft(put))
        if planned is None:
            return
        if isinstance(planned, Delete):
            self.delete(put.key)
            return
        schedule, due_row, draft = self._schedules.get(put.key), planned.due_row, planned.draft
        version, now = draft.version, self._now
        if version.number > _MANY_VERSIONS and (due_row.amended or due_row.deferred_after) and not self._alone:
            raise MustWait
        self._count(version.tenant_id, schedule.due_row if schedule else None, due_row)
        self._changes.append((self._stage_of.get(put.key, 0), planned))
        trigger = draft.trigger or Trigger(
            version.trigger_id, *put.key, "live", version.version_id, None, None, now, None
        )
        self._schedules[put.key] = LockedSchedule(trigger, due_row, version)
        self._sealed[version.version_id] = planned.sealed
        self._placements[version.version_id] = draft.placement

    def delete(self, key: Key) -> None:
        """Delete the schedule, if there is one."""
        if (schedule := self._find(key)) is None:
            return
        if schedule.trigger.trigger_id in self._with_open_runs and not self._alone:
            raise MustWait
        self._count(key[0], schedule.due_row, None)
        self._changes.append((self._stage_of[key], schedule))
        self._stage_of[key] += 1
        self._ahead.pop(key, None)
        del self._schedules[key]

    async def store(self) -> None:
        tx, actor, now = self._tx, self._actor, self._now
        stages: dict[int, _Stage] = defaultdict(_Stage)
        for number, change in self._changes:
            if isinstance(change, PlannedVersion):
                announce_version(tx, change, actor, now)
                stages[number].versions.append(change)
            else:
                stages[number].deletions.append(lifecycle.plan_deletion(tx, change, actor, now))
        for _, stage in sorted(stages.items()):
            await store_versions(tx.conn, stage.versions, actor, now)
            await lifecycle.store_deletions(tx, stage.deletions, now)
        await tx.flush()

    def _draft(self, put: Put) -> Draft:
        schedule = self._find(put.key)
        trigger, previous = (schedule.trigger, schedule.version) if schedule else (None, None)
        referents = self._referents(put.key[0])
        draft = new_draft(*put.key, put.definition, trigger, previous, referents, self._now, put.asked_at)
        if not schedule and (trigger_id := put.new_trigger_id) not in self._used_ids:
            draft.version.trigger_id = trigger_id
        return draft

    def _was_gone_before_restore(self, put: Put, draft: Draft) -> bool:
        """Return whether the timer that a put replaces had run and deleted itself when the put was first applied.

        The put then created a schedule, and must do so again. The timer has no run that its deletion could cancel.
        """
        if not draft.replaces or not draft.replaces + _DELETED_WITHIN < put.asked_at <= self._restored_through:
            return False
        tenant = self._tenants[put.key[0]]
        over_quota = tenant.quota_triggers is not None and self._counts[tenant.tenant_id] > tenant.quota_triggers
        if tenant.blocked_reason or over_quota:  # The creation would be refused, after the deletion.
            return False
        trigger, due_row, version = self._schedules[put.key]
        untouched = due_row.last_instant is None and trigger.trigger_id not in self._with_open_runs
        return untouched and trigger.state == "live" and version.spec.delete_when_done

    def _plan(self, put: Put, draft: Draft) -> _Plan:
        schedule, tenant_id, key_ring = self._schedules.get(put.key), put.key[0], self._tx.resources.key_ring
        old_id = schedule.version.version_id if schedule else ""
        draft.previous_placement = self._placements.get(old_id)
        check_sealed(key_ring, draft, self._sealed.get(old_id, _NOTHING_SEALED), self._targets[tenant_id])
        if schedule and not draft.changed:
            return None
        if not schedule:
            refuse_if_blocked(self._tenants[tenant_id], "create a schedule")
        passed = self._set_times(draft, schedule, "recurrence.in" if put.definition.recurrence.in_ else "recurrence.at")
        if passed and draft.past and draft.replaces and draft.replaces < passed:
            # Commands are being repeated: they have set anew, and now move back, a timer that has run and is gone.
            return Delete(put.key)
        planned = plan_version(key_ring, draft, schedule, self._now)
        if draft.version.spec.is_one_off:
            planned.due_row.commanded_at = self._now
        return planned

    def _find(self, key: Key) -> LockedSchedule | None:
        if key not in self._must_wait:
            return self._schedules.get(key)
        if self._alone:
            raise Conflict("the schedule is damaged; `duecourse verify` says how", cause="schedule_damaged")
        raise MustWait

    def _set_times(self, draft: Draft, schedule: LockedSchedule | None, at_field: str) -> datetime | None:
        """Set which passed instants run after all, and which do not. Return the draft's own, if it is such a one."""
        now, version = self._now, draft.version
        row = schedule.due_row if schedule else None
        decided_through = (row and (row.ahead_through or row.last_instant)) or LONG_AGO
        undecided = row and (row.next_instant <= now or row.deferred_after) and version.spec.is_one_off
        due = only_instant(draft.previous, draft.previous_placement) if undecided else None
        if due and draft.previous and max(decided_through, draft.previous.effective_at) < due <= now:
            draft.replaces = due
        passed = mark_past(draft, now)
        if passed and OneOff(version.tenant_id, version.name, passed) not in self._already_run:
            check_in_history(self._tx.resources, at_field, passed, now)
            if passed <= decided_through:
                why = f"{format_instant(passed)} is in the past, and the schedule has been due since then"
                raise InvalidInput(at_field, why)
            draft.past, draft.passed_at = False, passed
        return passed

    def _count(self, tenant_id: str, before: DueRow | None, after: DueRow | None) -> None:
        """Count a change against the tenant's quota, or refuse it."""
        quota = self._tenants[tenant_id].quota_triggers
        if quota is not None and tenant_id in self._counts:
            added = bool(after and not after.finished) - bool(before and not before.finished)
            if added > 0 or before is None:
                check_quota(quota, self._counts[tenant_id] + added)
            self._counts[tenant_id] += added


def _instant_of(put: Put) -> datetime | None:
    """Return the instant of a put that sets a one-off. It parses no other rule, because that can be costly."""
    rule = put.definition.recurrence
    with suppress(InvalidInput):  # Drafting reports it.
        if rule.in_:
            return instant_in(rule.in_, put.asked_at)
        if rule.at:
            return parse({"at": rule.at}, put.definition.zone).only_instant
        if rule.cron and is_one_off(rule.cron, rule.dialect):
            return parse({"cron": rule.cron, "dialect": rule.dialect}, put.definition.zone).only_instant
    return None
