"""Signing in through the OpenID Connect provider."""

from pydantic import Field

from schemas.api.base import Body
from schemas.api.views import View


class SignInView(View):
    provider: str | None = Field(description="The provider's host. Null if people cannot sign in.")


class StartBody(Body):
    loopback_port: int | None = Field(
        None, ge=1024, le=65535, description="Send the browser back to `http://127.0.0.1:PORT/`, not to the console."
    )
    ask_again: bool = Field(False, description="Have the provider ask who it is, even if it remembers.")


class StartedView(View):
    url: str = Field(description="Where to send the browser.")
    state: str = Field(description="The browser comes back with this in its query.")
    flow: str = Field(description="Keep this to yourself until then. It is good for 15 minutes.")


class FinishBody(Body):
    flow: str = Field(max_length=8192)
    callback: str = Field(max_length=16384, description="The query with which the browser came back.")


class SessionView(View):
    token: str = Field(description="The session's bearer token.")
