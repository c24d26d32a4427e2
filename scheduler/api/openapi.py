"""The OpenAPI 3.1 document, made from the route table."""

import re
from collections.abc import Iterable, Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, get_args

import orjson
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from scheduler.api import idempotency, problems
from scheduler.api.access import Access
from scheduler.api.context import CSV
from scheduler.api.route import Route
from schemas.api.base import Body
from schemas.api.calendars import CalendarView
from schemas.api.problem_types import CAUSES_BY_STATUS, problem_type
from schemas.api.schedules import SchedulePatch, ScheduleView
from schemas.api.targets import TargetView
from schemas.api.tenants import TenantView
from schemas.api.views import Problem, View
from schemas.vocabulary import NAME_PATTERN

_Json = dict[str, Any]
_References = dict[Any, _Json]  # by model

_PROBLEMS = {
    400: "The body is not JSON.",
    401: "The token is missing, unknown, expired or revoked.",
    403: "The token is not good for this.",
    404: "It does not exist, or is another tenant's.",
    408: "The body did not arrive in time.",
    409: "The present state forbids it.",
    412: "`If-Match` or `If-None-Match` is not satisfied.",
    413: "The body is too large.",
    422: "A field or parameter is unknown or invalid.",
    429: "Too many requests: wait for `Retry-After`.",
    500: "A fault in Duecourse.",
    503: "The service is unavailable or overloaded: wait for `Retry-After`.",
}
_HEADERS: _Json = {
    "ETag": {"description": "For `If-Match`. A dry run has none.", "schema": {"type": "string"}},
    idempotency.REPLAYED_HEADER: {
        "description": "`true` if this is the stored answer to an earlier request with the same key.",
        "schema": {"type": "string"},
    },
    "Retry-After": {"description": "Seconds to wait.", "required": True, "schema": {"type": "integer"}},
    "WWW-Authenticate": {"description": "`Bearer`.", "required": True, "schema": {"type": "string"}},
}
_VIEWS_WITH_ETAG = (CalendarView, ScheduleView, TargetView, TenantView)


class _ForClientGenerators(GenerateJsonSchema):
    """Describes models so that a generated client sends only the fields that its caller set.

    Generators send a `default` whenever the caller says nothing, or make the field required. That would reset the
    other fields in a patch, and override a default that depends on other fields. So defaults are given in words.
    """

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described, model = super().model_schema(schema), schema["cls"]
        for field in described["properties"].values():
            default = field.pop("default", None)
            if default is not None and not issubclass(model, View | SchedulePatch):
                words = f"By default, `{orjson.dumps(default).decode()}`."
                field["description"] = f"{field.get('description', '')} {words}".lstrip()
        if issubclass(model, View):
            bodies = [base for base in model.__mro__ if issubclass(base, Body) and not issubclass(base, View)]
            inherited = [field.alias or name for body in bodies for name, field in body.model_fields.items()]
            described["required"] = list(dict.fromkeys([*inherited, *described.get("required", ())]))
        return described


def openapi_document(routes: Sequence[Route]) -> _Json:
    models: list[type[BaseModel]] = [Problem]
    for route in routes:
        models += [view for response in route.responses.values() for view in _views(response)]
        models += [route.body] if route.body else []
    keyed, definitions = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(models)],
        ref_template="#/components/schemas/{model}",
        schema_generator=_ForClientGenerators,
    )
    references = {model: reference for (model, _), reference in keyed.items()}
    paths: _Json = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, references)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Duecourse",
            "version": version("duecourse"),
            "description": "One decision per instant. At-least-once delivery under a stable id. "
            "A stated reason for everything that did not run.",
        },
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "responses": {str(status): _problem(status, references) for status in _PROBLEMS},
            "headers": _HEADERS,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _views(response: Any) -> tuple[type[BaseModel], ...]:
    return () if response in (None, CSV) else get_args(response) or (response,)


def _operation(route: Route, references: _References) -> _Json:
    responses = {str(status): _success(route, status, references) for status in route.responses}
    for status in _PROBLEMS:
        if (status != 412 or route.conditional) and (status != 409 or route.method != "GET"):
            responses[str(status)] = {"$ref": f"#/components/responses/{status}"}
    operation: _Json = {
        "operationId": route.handler.__name__,
        "tags": [route.handler.__module__.rpartition(".")[2].replace("_", " ")],
        "summary": route.summary,
        "description": f"Needs {route.access.value}.",
        "x-access": route.access.name.lower(),
        "parameters": [*_path_parameters(route), *_query_parameters(route), *_header_parameters(route)],
        "responses": responses,
    }
    if route.access is Access.PUBLIC:
        operation["security"] = [{}, {"bearer": []}]
    if route.body is None:
        return operation
    required = any(field.is_required() for field in route.body.model_fields.values())
    content = {"application/json": {"schema": references[route.body]}}
    return {**operation, "requestBody": {"required": required, "content": content}}


def _problem(status: int, references: _References) -> _Json:
    types = ", ".join(f"`{problem_type(cause)}`" for cause in CAUSES_BY_STATUS[status])
    return {
        "description": f"{_PROBLEMS[status]} Types: {types}.",
        "headers": _header_references(problems.HEADERS.get(status, ())),
        "content": {problems.MEDIA_TYPE: {"schema": references[Problem]}},
    }


def _header_references(names: Iterable[str]) -> _Json:
    return {name: {"$ref": f"#/components/headers/{name}"} for name in names}


def _success(route: Route, status: int, references: _References) -> _Json:
    views = _views(route.responses[status])
    headers = ["ETag"] if any(issubclass(view, _VIEWS_WITH_ETAG) for view in views) else []
    headers += [idempotency.REPLAYED_HEADER] if route.idempotent else []
    response: _Json = {"description": HTTPStatus(status).phrase, "headers": _header_references(headers)}
    if schemas := [references[view] for view in views]:
        response["content"] = {"application/json": {"schema": schemas[0] if len(schemas) == 1 else {"oneOf": schemas}}}
    elif route.responses[status] == CSV:
        response["content"] = {CSV: {"schema": {"type": "string"}}}
    return response


def _path_parameters(route: Route) -> list[_Json]:
    schema = {"type": "string", "pattern": NAME_PATTERN}
    names = re.findall(r"{(\w+)}", route.path)
    return [{"name": name, "in": "path", "required": True, "schema": schema} for name in names]


def _query_parameters(route: Route) -> list[_Json]:
    model = route.query.model_json_schema() if route.query else {"properties": {}}
    parameters = []
    for name, schema in model["properties"].items():
        parameter = {"name": name, "in": "query", "required": name in model.get("required", ())}
        if "description" in schema:
            parameter["description"] = schema.pop("description")
        # A query string has no null: the parameter is left out.
        parameters.append({**parameter, "schema": schema["anyOf"][0] if "anyOf" in schema else schema})
    return parameters


def _header_parameters(route: Route) -> list[_Json]:
    headers: list[tuple[str, str, _Json]] = []
    if route.conditional:
        headers.append(("If-Match", "An ETag, a version number or `*`.", {}))
        headers.append(("If-None-Match", "`*`: only if it does not exist.", {}))
    if route.idempotent:
        description = "A repeat within 24 hours gets the first answer."
        headers.append((idempotency.HEADER, description, {"pattern": idempotency.KEY_PATTERN}))
    return [
        {"name": name, "in": "header", "description": description, "schema": {"type": "string", **rules}}
        for name, description, rules in headers
    ]
