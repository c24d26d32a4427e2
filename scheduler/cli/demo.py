"""`duecourse demo`"""

import signal
from contextlib import suppress

import click

from scheduler.localstack.demo import put_demo
from scheduler.localstack.demo_client import DemoClient
from scheduler.localstack.interruption import Interrupted, Interruption
from scheduler.localstack.ports import HOST
from scheduler.localstack.receiver import Receiver
from scheduler.localstack.terminal import Terminal
from scheduler.settings import load_settings, required


@click.command()
@click.option("--host", default=HOST, show_default=True, help="The address that the receiver listens on.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The receiver's port. By default a free one.")
@click.option("--endpoint", help="The URL at which workers reach the receiver. By default http://HOST:PORT/.")
def demo(host: str, port: int, endpoint: str | None) -> None:
    """Create the tenant `demo` with two schedules, and receive its webhook until Ctrl-C.

    It needs DUECOURSE_URL and the operator's DUECOURSE_TOKEN. The server's DUECOURSE_EGRESS_ALLOW must cover
    the receiver. Running it again adds nothing.
    """
    settings = load_settings()
    api = DemoClient(required(settings.url, "url"), settings.operator_token())
    with suppress(Interrupted), Terminal() as terminal, Receiver(host, port, terminal.say) as receiver:
        Interruption()
        put_demo(api, receiver, endpoint or f"http://{host}:{receiver.port}/")
        terminal.say(f"The tenant demo is ready at {api.url}. Its webhooks follow as they arrive.")
        while True:
            signal.pause()
