"""What a tenant may know about its own status."""

from pydantic import Field

from schemas.api.views import View
from schemas.vocabulary import BlockedReason


class TenantStatusView(View):
    offboarded: bool = Field(description="Whether the platform has deleted the tenant.")
    barred: BlockedReason | None = Field(description="Why nothing runs, if so.")
