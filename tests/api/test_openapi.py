import asyncio

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from openapi_spec_validator import OpenAPIV31SpecValidator
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.api import T

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
# Verification would dial whatever URL the fuzzer made up, and without its tenant the rest would test nothing.
LEFT_OUT = {"verify_target", "delete_tenant"}
EXAMPLES = 4


async def test_the_documents_are_served_without_a_token_and_openapi_is_valid(api):
    OpenAPIV31SpecValidator((await api.using(None).get("/openapi.json")).json).validate()
    assert (await api.using(None).get("/asyncapi.json"))["asyncapi"].startswith("3.")


async def test_generated_requests_get_only_documented_answers(api):
    schema = schemathesis.openapi.from_dict((await api.get("/openapi.json")).json)
    operations = [result.ok() for result in schema.get_all_operations()]
    for operation in operations:
        if operation.definition.raw["operationId"] not in LEFT_OUT:
            await asyncio.to_thread(fuzz, api, operation, await fresh_tenant(api))


async def fresh_tenant(api):
    """The path parameters of things that exist, so that requests get past 404."""
    tenant = f"t{len(await api.sql('SELECT FROM tenant'))}"
    base = T.replace("acme", tenant)
    await api.put(base, {})
    await api.put(f"{base}/targets/x", {"kind": "http", "endpoint": "http://127.0.0.1/"})
    await api.put(f"{base}/schedules/x", {"recurrence": {"cron": "0 9 * * *"}})
    return {"tenant": tenant, "name": "x", "id": (await api.post(f"{base}/schedules/x/run"))["id"]}


def fuzz(api, operation, known):
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy())
    def attempt(case):
        case.path_parameters = {name: known[name] for name in case.path_parameters or {}}
        case.headers = {"Authorization": f"Bearer {api.token}"}
        case.call_and_validate(base_url=api.url, checks=CHECKS)

    attempt()
