"""Commands from Kafka that were refused or could not be read."""

from pydantic import Field

from schemas.api.views import Time, View


class RejectedCommandView(View):
    """Its `data` is not kept. A field that could not be read is null."""

    id: str | None = Field(description="The command's own id.")
    type: str | None
    tenant_id: str | None
    schedule_name: str | None
    code: str = Field(description="A stable name for the cause, such as `invalid` or `quota_triggers`.")
    cause: str = Field(description="In words, with each bad field.")
    topic: str
    partition: int
    offset: int
    rejected_at: Time
