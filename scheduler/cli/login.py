"""`duecourse login` and `duecourse logout`."""

import queue
import threading
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

import click

from scheduler.cli.client import saved_sessions, screen
from scheduler.cli.client.address import Address, find_url, setting
from scheduler.cli.client.api import Api
from scheduler.cli.client.commands import ClientCommand
from scheduler.cli.client.session import Session
from schemas.errors import DuecourseError, Misconfigured

WAIT_S = 900


@click.command(cls=ClientCommand)
@click.option("--port", type=click.IntRange(1024, 65535), default=8250, show_default=True, help="To wait on.")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@click.option("--ask-again", is_flag=True, help="Have the provider ask who you are, even if it remembers.")
def login(session: Session, port: int, no_browser: bool, ask_again: bool) -> None:
    """Sign in with a browser, and keep the session for later commands.

    The provider must allow the redirect URL http://127.0.0.1:PORT/.
    """
    url, stack_file = find_url(session.flags)
    anyone = Api(Address(url, "", stack_file))
    started = anyone.post("/v1/sign-in/start", {"loopback_port": port, "ask_again": ask_again})
    if urlsplit(started["url"]).scheme not in ("http", "https"):
        raise DuecourseError(f"{url} gave a sign-in address that is not a web page")
    callback = _visit(started["url"], started["state"], port, open_browser=not no_browser)
    token = anyone.post("/v1/sign-in/finish", {"flow": started["flow"], "callback": callback})["token"]
    earlier = saved_sessions.load(url)
    saved_sessions.save(url, token)
    if earlier:
        Api(Address(url, earlier)).post("/v1/sign-out")
    identity = Api(Address(url, token)).get("/v1/whoami")
    session.show(identity, f"Signed in to {url} as {identity['name']}.")
    if setting(session.flags, "token"):
        screen.note("DUECOURSE_TOKEN and --token win over this session: unset them to use it.")


@click.command(cls=ClientCommand)
def logout(session: Session) -> None:
    """End the session that `login` opened."""
    url, stack_file = find_url(session.flags)
    token = saved_sessions.load(url)
    if token:
        saved_sessions.forget(url)
        Api(Address(url, token, stack_file)).post("/v1/sign-out")
    session.show({"signed_out": bool(token)}, f"Signed out of {url}." if token else f"You were not signed in to {url}.")


def _visit(url: str, state: str, port: int, *, open_browser: bool) -> str:
    """Send the user to the provider, and return the query with which their browser comes back."""
    answers: queue.Queue[str] = queue.Queue()

    class Callback(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            query = urlsplit(self.path).query
            if parse_qs(query).get("state") != [state]:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this window, and go back to the terminal.\n")
            answers.put(query)

        def log_message(self, *_arguments: Any) -> None:
            """Log nothing, since the request holds the code."""

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Callback)
    except OSError as error:
        raise Misconfigured(f"cannot listen on port {port}: {error.strerror}. Choose another with --port") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        screen.note(f"Sign in at {url}")
        if open_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        try:
            return answers.get(timeout=WAIT_S)
        except queue.Empty:
            raise DuecourseError(f"nobody signed in within {WAIT_S // 60} minutes") from None
        finally:
            server.shutdown()
