"""What all answers have in common."""

from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class View(BaseModel):
    """The shape of an answer."""

    model_config = ConfigDict(extra="forbid")


Item = TypeVar("Item", bound=BaseModel)


class Page(View, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The `cursor` of the next page. Null on the last.")


class Fault(View):
    field: str
    detail: str


class Problem(View):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[Fault] = Field(default_factory=list, description="For invalid input: each bad field.")
