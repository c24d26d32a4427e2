"""Every route. This one table drives routing, access, validation and the OpenAPI document."""

from scheduler.api.access import Access
from scheduler.api.context import CSV
from scheduler.api.handlers import (
    apply,
    audit,
    backfills,
    bulk,
    calendar_files,
    calendars,
    dead_letters,
    explain_range,
    exports,
    installation,
    keys,
    overview,
    previews,
    rejected_commands,
    run_actions,
    runs,
    schedules,
    sign_in,
    targets,
    tenant_status,
    tenants,
    usage,
)
from scheduler.api.route import MAX_BODY_BYTES, MAX_LARGE_BODY_BYTES, MAX_PUBLIC_BODY_BYTES, Route
from scheduler.operations.json_limits import parse_json_with_any_text
from schemas.api.apply import AppliedView, ExportedItem
from schemas.api.bulk import BulkEstimateView, BulkJobView
from schemas.api.calendar_edits import CalendarEditView, CalendarRevisionView
from schemas.api.calendars import CalendarFileView, CalendarView
from schemas.api.commands import RejectedCommandView
from schemas.api.installation import ClockConfirmedView, InstallationView
from schemas.api.overview import DispatchView, OverviewView, RejectedEventView
from schemas.api.previews import PreviewView, ZonesView
from schemas.api.runs import (
    BackfillEstimateView,
    BackfillView,
    DismissedView,
    ExplanationView,
    HeartbeatView,
    RedrivenView,
    RunView,
    StartedBackfillView,
)
from schemas.api.schedules import EditView, PausedView, ResumedView, ScheduleView, VersionView
from schemas.api.search import ExplainedRangeView, FoundRunView
from schemas.api.sign_in import SessionView, SignInView, StartedView
from schemas.api.targets import TargetView
from schemas.api.tenant_status import TenantStatusView
from schemas.api.tenants import AuditView, IdentityView, KeyView, NewKeyView, TenantSummary, TenantView
from schemas.api.usage import TenantDayUsageView, UsageView
from schemas.api.views import Page

READ, WRITE, REPORT, OPERATOR = Access.READ, Access.WRITE, Access.REPORT, Access.OPERATOR
PUBLIC = Access.PUBLIC

T = "/v1/tenants/{tenant}"
S = T + "/schedules/{name}"
RUN = T + "/runs/{id}"
TARGET = T + "/targets/{name}"
CALENDAR = T + "/calendars/{name}"

# fmt: off
ROUTES = [
    Route("GET", "/v1/sign-in", PUBLIC, sign_in.get_sign_in,
          "Say whether people can sign in", {200: SignInView}, max_body_bytes=MAX_PUBLIC_BODY_BYTES),
    Route("POST", "/v1/sign-in/start", PUBLIC, sign_in.start_sign_in,
          "Start a sign-in at the provider", {200: StartedView}, max_body_bytes=MAX_PUBLIC_BODY_BYTES),
    Route("POST", "/v1/sign-in/finish", PUBLIC, sign_in.finish_sign_in,
          "Finish a sign-in, and open a session", {200: SessionView}, max_body_bytes=MAX_PUBLIC_BODY_BYTES),
    Route("POST", "/v1/sign-out", PUBLIC, sign_in.sign_out,
          "End the session whose token is sent", {204: None}, max_body_bytes=MAX_PUBLIC_BODY_BYTES),
    Route("GET", "/v1/whoami", READ, keys.whoami, "Say whose token this is", {200: IdentityView}),
    Route("GET", "/v1/zones", READ, previews.list_zones, "List the time zones", {200: ZonesView}),
    Route("POST", "/v1/preview", READ, previews.preview_recurrence,
          "Show a recurrence's coming instants", {200: PreviewView}),
    Route("POST", T + "/preview", READ, previews.preview_for_tenant,
          "Show a recurrence's coming instants, under the tenant's calendars", {200: PreviewView}),

    Route("GET", "/v1/overview", OPERATOR, overview.get_overview, "Show the service's health", {200: OverviewView}),
    Route("POST", "/v1/dispatch/hold", OPERATOR, overview.hold_dispatch, "Make all runs wait", {200: DispatchView}),
    Route("POST", "/v1/dispatch/release", OPERATOR, overview.release_dispatch, "Let runs go", {200: DispatchView}),
    Route("GET", "/v1/installation", OPERATOR, installation.get_installation,
          "Show the shared settings, and where processes disagree", {200: InstallationView}),
    Route("POST", "/v1/clock/confirm", OPERATOR, installation.confirm_clock,
          "Accept the database's time after a step", {200: ClockConfirmedView}),
    Route("GET", "/v1/rejected-events", OPERATOR, overview.list_rejected_events,
          "List unreadable platform events, newest first", {200: Page[RejectedEventView]}),
    Route("GET", "/v1/rejected-commands", OPERATOR, rejected_commands.list_all_rejected_commands,
          "List all rejected commands, also those of no known tenant, newest first", {200: Page[RejectedCommandView]}),

    Route("GET", T + "/usage", READ, usage.get_usage, "Count runs and attempts by day", {200: UsageView}),
    Route("GET", "/v1/usage", OPERATOR, usage.list_all_usage,
          "Count every tenant's runs and attempts by day", {200: Page[TenantDayUsageView]}),
    Route("GET", "/v1/usage.csv", OPERATOR, usage.export_all_usage, "Export every tenant's counts", {200: CSV}),

    Route("GET", "/v1/tenants", OPERATOR, tenants.list_tenants, "List tenants", {200: Page[TenantSummary]}),
    Route("PUT", T, OPERATOR, tenants.put_tenant,
          "Create a tenant, or replace its settings", {200: TenantView, 201: TenantView}, conditional=True),
    Route("GET", T, OPERATOR, tenants.get_tenant, "Show a tenant and its use", {200: TenantView}),
    Route("DELETE", T, OPERATOR, tenants.delete_tenant,
          "Stop a tenant for good and purge its data", {204: None}, conditional=True),
    Route("GET", T + "/status", READ, tenant_status.get_status,
          "Say whether the tenant's work may run", {200: TenantStatusView}),
    Route("PUT", T + "/status", OPERATOR, tenants.put_status,
          "Repair the status projection", {200: TenantView}, conditional=True),
    Route("PUT", T + "/entitlement", OPERATOR, tenants.put_entitlement,
          "Repair the entitlement projection", {200: TenantView}, conditional=True),

    Route("POST", T + "/keys", WRITE, keys.create_key, "Create a key", {201: NewKeyView}, idempotent=True),
    Route("GET", T + "/keys", READ, keys.list_keys, "List keys", {200: Page[KeyView]}),
    Route("DELETE", T + "/keys/{id}", WRITE, keys.revoke_key, "Revoke a key", {204: None}),

    Route("GET", T + "/schedules", READ, schedules.list_schedules, "List schedules by name", {200: Page[ScheduleView]}),
    Route("PUT", S, WRITE, schedules.put_schedule,
          "Create or replace a schedule", {200: ScheduleView | EditView, 201: ScheduleView},
          conditional=True, idempotent=True),
    Route("PATCH", S, WRITE, schedules.patch_schedule,
          "Replace the named fields of a schedule", {200: ScheduleView | EditView}, conditional=True, idempotent=True),
    Route("GET", S, READ, schedules.get_schedule, "Show a schedule", {200: ScheduleView}),
    Route("DELETE", S, WRITE, schedules.delete_schedule, "Delete a schedule", {204: None}, conditional=True),
    Route("POST", S + "/pause", WRITE, schedules.pause_schedule,
          "Pause a schedule", {200: PausedView}, conditional=True),
    Route("POST", S + "/resume", WRITE, schedules.resume_schedule,
          "Resume a schedule, from now or catching up", {200: ResumedView}, conditional=True),
    Route("GET", S + "/versions", READ, schedules.list_versions,
          "List a schedule's versions, newest first", {200: Page[VersionView]}),
    Route("POST", T + "/apply", WRITE, apply.apply_schedules,
          "Save many targets, calendars and schedules, all or nothing", {200: AppliedView},
          max_body_bytes=MAX_LARGE_BODY_BYTES),
    Route("GET", T + "/export/targets", READ, exports.export_targets,
          "List targets as `apply` takes them, without secrets", {200: Page[ExportedItem]}),
    Route("GET", T + "/export/calendars", READ, exports.export_calendars,
          "List calendars as `apply` takes them", {200: Page[ExportedItem]}),
    Route("GET", T + "/export/schedules", READ, exports.export_schedules,
          "List schedules as `apply` takes them, without secrets", {200: Page[ExportedItem]}),

    Route("POST", T + "/bulk", WRITE, bulk.start_bulk_job, "Pause, resume, delete, run or backfill many schedules",
          {200: BulkJobView | BulkEstimateView, 202: BulkJobView}, idempotent=True),
    Route("GET", T + "/bulk", READ, bulk.list_bulk_jobs, "List bulk jobs, newest first", {200: Page[BulkJobView]}),
    Route("GET", T + "/bulk/{id}", READ, bulk.get_bulk_job, "Show a bulk job's progress", {200: BulkJobView}),
    Route("DELETE", T + "/bulk/{id}", WRITE, bulk.cancel_bulk_job, "Cancel a bulk job", {200: BulkJobView}),

    Route("GET", T + "/runs", READ, runs.list_runs, "List runs, newest first", {200: Page[RunView]}),
    Route("GET", S + "/runs", READ, runs.list_schedule_runs,
          "List a schedule's runs, newest first", {200: Page[RunView]}),
    Route("GET", RUN, READ, runs.get_run, "Show a run and its attempts", {200: RunView}),
    Route("GET", "/v1/runs/{id}", READ, runs.find_run, "Find a run by its id alone", {200: FoundRunView}),
    Route("GET", T + "/dead-letters", READ, runs.list_dead_letters,
          "List the runs that could not be delivered, newest first", {200: Page[RunView]}),
    Route("GET", S + "/explain", READ, runs.explain_instant, "Say what happened at a time", {200: ExplanationView}),
    Route("GET", S + "/explanations", READ, explain_range.explain_range,
          "Say what happened in a day or a range", {200: ExplainedRangeView}),
    Route("POST", S + "/run", WRITE, run_actions.run_schedule,
          "Run a schedule now", {201: RunView}, conditional=True, idempotent=True),
    Route("POST", RUN + "/outcome", REPORT, run_actions.report_outcome, "Report how a run ended", {200: RunView},
          max_body_bytes=MAX_LARGE_BODY_BYTES, parse=parse_json_with_any_text),
    Route("POST", RUN + "/heartbeat", REPORT, run_actions.send_heartbeat,
          "Report that a run is still working", {200: HeartbeatView}),
    Route("POST", RUN + "/cancel", WRITE, run_actions.cancel_run, "Cancel an open run", {200: RunView}),
    Route("POST", RUN + "/redrive", WRITE, dead_letters.redrive_run,
          "Give an undelivered run a fresh budget", {200: RunView}, idempotent=True),
    Route("POST", T + "/redrive", WRITE, dead_letters.redrive_dead_letters,
          "Redrive dead letters in bulk", {200: RedrivenView}, idempotent=True),
    Route("POST", RUN + "/dismiss", WRITE, dead_letters.dismiss_run, "Dismiss a dead letter", {200: RunView}),
    Route("POST", T + "/dismiss", WRITE, dead_letters.dismiss_dead_letters,
          "Dismiss dead letters in bulk", {200: DismissedView}, idempotent=True),

    Route("POST", S + "/backfills", WRITE, backfills.start_backfill, "Run the past instants that never ran",
          {200: BackfillEstimateView, 201: StartedBackfillView}, conditional=True, idempotent=True),
    Route("GET", S + "/backfills", READ, backfills.list_backfills,
          "List a schedule's backfills, newest first", {200: Page[BackfillView]}),
    Route("GET", S + "/backfills/{id}", READ, backfills.get_backfill, "Show a backfill", {200: BackfillView}),
    Route("DELETE", S + "/backfills/{id}", WRITE, backfills.cancel_backfill, "Cancel a backfill", {200: BackfillView}),

    Route("GET", T + "/targets", READ, targets.list_targets, "List targets", {200: Page[TargetView]}),
    Route("PUT", TARGET, WRITE, targets.put_target,
          "Create or replace a target", {200: TargetView, 201: TargetView}, conditional=True, idempotent=True),
    Route("GET", TARGET, READ, targets.get_target, "Show a target", {200: TargetView}),
    Route("DELETE", TARGET, WRITE, targets.delete_target,
          "Delete a target that is not in use", {204: None}, conditional=True),
    Route("POST", TARGET + "/verify", WRITE, targets.verify_target,
          "Challenge a target's endpoint", {200: TargetView}, conditional=True),
    Route("POST", TARGET + "/rotate", WRITE, targets.rotate_secret,
          "Give a target a new secret", {200: TargetView}, conditional=True, idempotent=True),
    Route("POST", TARGET + "/hold", WRITE, targets.hold_target,
          "Make a target's runs wait", {200: TargetView}, conditional=True),
    Route("POST", TARGET + "/release", WRITE, targets.release_target,
          "Let a target's runs go", {200: TargetView}, conditional=True),

    Route("GET", T + "/calendars", READ, calendars.list_calendars, "List calendars", {200: Page[CalendarView]}),
    Route("PUT", CALENDAR, WRITE, calendars.put_calendar,
          "Create or replace a calendar", {200: CalendarView | CalendarEditView, 201: CalendarView}, conditional=True),
    Route("GET", CALENDAR, READ, calendars.get_calendar, "Show a calendar", {200: CalendarView}),
    Route("GET", CALENDAR + "/revisions", READ, calendars.list_revisions,
          "List a calendar's revisions, newest first", {200: Page[CalendarRevisionView]}),
    Route("DELETE", CALENDAR, WRITE, calendars.delete_calendar,
          "Delete a calendar that is not in use", {204: None}, conditional=True),
    Route("POST", T + "/calendar-files", WRITE, calendar_files.read_calendar_file,
          "Read the dates in an .ics file or a list, and store nothing", {200: CalendarFileView},
          max_body_bytes=2 * MAX_BODY_BYTES),

    Route("GET", T + "/rejected-commands", READ, rejected_commands.list_rejected_commands,
          "List the commands from Kafka that were rejected, newest first", {200: Page[RejectedCommandView]}),
    Route("GET", T + "/audit", READ, audit.list_audit, "List changes, newest first", {200: Page[AuditView]}),
    Route("GET", S + "/audit", READ, audit.list_schedule_audit,
          "List a schedule's changes, newest first", {200: Page[AuditView]}),
]
# fmt: on
