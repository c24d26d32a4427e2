"""What all answers have in common."""

from enum import StrEnum
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from schemas.api.problem_types import CAUSES_BY_STATUS, problem_type

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class View(BaseModel):
    """The shape of an answer. A field with a default may be absent, unless it is inherited from a request body."""

    model_config = ConfigDict(extra="forbid")


Item = TypeVar("Item", bound=BaseModel)


class Page(View, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The `cursor` of the next page. Null on the last.")


class Fault(View):
    field: str
    detail: str


ProblemType = StrEnum(  # type: ignore[misc]
    "ProblemType", {cause: problem_type(cause) for causes in CAUSES_BY_STATUS.values() for cause in causes}
)


class Problem(View):
    """RFC 9457."""

    type: ProblemType | str = Field(description="The cause. A later release may add types.")
    title: str
    status: int
    detail: str
    errors: list[Fault] = Field(default_factory=list, description="For invalid input: each bad field.")
