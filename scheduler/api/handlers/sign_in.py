"""Signing in and out. Between the two steps of a sign-in the client keeps its encrypted state, so any process serves
either step, and no cookie is needed."""

import base64
from datetime import datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import orjson

from scheduler.api.access import bearer_token
from scheduler.api.context import NO_CONTENT, RequestContext, Response
from scheduler.api.people import People
from scheduler.api.problems import Unauthenticated
from scheduler.key_ring import Undecryptable
from scheduler.operations.keys import hash_token
from scheduler.sign_in.errors import Refused
from scheduler.sign_in.options import Flow
from scheduler.storage import sessions
from schemas.api.sign_in import FinishBody, SessionView, SignInView, StartBody, StartedView
from schemas.errors import Conflict

FINISH_WITHIN = timedelta(minutes=15)
_PURPOSE = "a sign-in"  # in the place of a tenant's id, which cannot have a space


async def get_sign_in(context: RequestContext) -> Response:
    people = context.api.authenticator.people
    return Response(SignInView(provider=urlsplit(people.provider.options.issuer).hostname if people else None))


async def start_sign_in(context: RequestContext, body: StartBody) -> Response:
    provider = _people(context).provider
    back_to = f"http://127.0.0.1:{body.loopback_port}/" if body.loopback_port else provider.options.redirect_url
    url, flow = await provider.start(back_to, ask_again=body.ask_again)
    clear = orjson.dumps([await _now(context) + FINISH_WITHIN, *flow])
    sealed = base64.urlsafe_b64encode(context.resources.key_ring.encrypt(_PURPOSE, clear)).decode()
    return Response(StartedView(url=url, state=flow.state, flow=sealed))


async def finish_sign_in(context: RequestContext, body: FinishBody) -> Response:
    people = _people(context)
    try:
        flow = _open(context, body.flow, await _now(context))
        async with people.sign_ins.take(""):
            vouched = await people.provider.finish(flow, dict(parse_qsl(body.callback.removeprefix("?"))))
            return Response(SessionView(token=await people.open_session(vouched)))
    except Refused as refusal:
        raise Unauthenticated(str(refusal), cause="sign_in_failed") from None


async def sign_out(context: RequestContext) -> Response:
    """End the session whose token is sent. That works while the provider is down, and after the session's end."""
    token = bearer_token(context.request.headers.get("Authorization", ""))
    async with context.api.authenticator.anonymous_queries.take(""), context.resources.database.connection() as conn:
        await sessions.delete(conn, hash_token(token))
    return NO_CONTENT


def _people(context: RequestContext) -> People:
    if context.api.authenticator.people is None:
        raise Conflict("this service has no sign-in provider; use a key", cause="sign_in_off")
    return context.api.authenticator.people


async def _now(context: RequestContext) -> datetime:
    async with context.api.authenticator.anonymous_queries.take(""), context.resources.database.connection() as conn:
        return await context.resources.clock.now(conn)


def _open(context: RequestContext, sealed: str, now: datetime) -> Flow:
    try:
        deadline, *fields = orjson.loads(context.resources.key_ring.decrypt(_PURPOSE, base64.urlsafe_b64decode(sealed)))
    except (Undecryptable, ValueError):
        raise Refused("the sign-in was not started here; start again") from None
    if datetime.fromisoformat(deadline) < now:
        raise Refused("the sign-in took too long; start again")
    return Flow(*fields)
