"""What the processes of an installation share."""

from typing import Any, Literal

from pydantic import Field

from schemas.api.tenants import AuditView
from schemas.api.views import Time, View


class ClockStepView(View):
    step_s: float = Field(description="How far the database's clock has stepped. Negative is back.")
    stepped_from: Time


class ClockConfirmedView(View):
    step_s: float = Field(description="The step that was accepted.")


class ProcessView(View):
    id: str
    roles: list[str]
    settings: dict[str, Any] = Field(description="Keys are given by id, and the token by a short digest.")


class DisagreementView(View):
    setting: str
    status: Literal["warning", "failed"]
    detail: str
    remedy: str


class InstallationView(View):
    settings: dict[str, Any] = Field(description="What the database records for all processes.")
    processes: list[ProcessView]
    disagreements: list[DisagreementView]
    clock_step: ClockStepView | None
    leases_from_the_future: int
    positions_from_the_future: int
    audit: list[AuditView] = Field(description="The latest 100 changes of the settings and the clock, newest first.")
