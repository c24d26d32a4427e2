"""A schedule's `delivery`: the path, headers and key of its messages. What a target allows is up to its kind."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter, WrapValidator

from schemas.api.base import Body
from schemas.base64_text import decode_base64

MAX_DELIVERY_BYTES = 32 * 1024
MAX_DELIVERY_HEADERS = 100


def _check_base64(text: str) -> str:
    decode_base64(text)
    return text


class Base64Bytes(Body):
    """Bytes that need not be text."""

    base64: Annotated[str, Field(max_length=MAX_DELIVERY_BYTES), AfterValidator(_check_base64)]


def _text_or_bytes(value: Any, _: Any) -> Any:
    """Choose a form by the value's type, so that a fault is reported once and not for every form."""
    if isinstance(value, dict):
        return Base64Bytes.model_validate(value)
    if value is None or isinstance(value, str):
        return value
    raise ValueError('must be a string, {"base64": "…"} or null')


TextOrBytes = Annotated[str | Base64Bytes | None, WrapValidator(_text_or_bytes)]
HeaderName = Annotated[str, Field(min_length=1, max_length=255)]


class Header(Body):
    name: HeaderName
    value: TextOrBytes


_HeaderMap = Annotated[dict[HeaderName, TextOrBytes], Field(max_length=MAX_DELIVERY_HEADERS)]
_HeaderList = Annotated[list[Header], Field(max_length=MAX_DELIVERY_HEADERS)]
_HEADER_FORMS: dict[type, TypeAdapter[Any]] = {dict: TypeAdapter(_HeaderMap), list: TypeAdapter(_HeaderList)}


def _map_or_list(value: Any, _: Any) -> Any:
    if form := _HEADER_FORMS.get(type(value)):
        return form.validate_python(value, strict=True)
    if value is not None:
        raise ValueError('must be an object of names and values, or a list of {"name", "value"}')
    return None


class Delivery(Body):
    """What this schedule adds to its target's messages. It is stored encrypted, and shown wherever the payload is."""

    path: str | None = Field(
        None,
        max_length=2048,
        description="For `http`: appended to the target's path, which it cannot leave. It may have a query.",
        examples=["/customers/7"],
    )
    headers: Annotated[_HeaderMap | _HeaderList | None, WrapValidator(_map_or_list)] = Field(
        None, description="For `http` and `queue`. A record's headers may be a list, in which a name may repeat."
    )
    key: TextOrBytes = Field(None, description="For `queue`: the record's key, which chooses its partition.")
