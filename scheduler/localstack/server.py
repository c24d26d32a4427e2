"""What the local Postgres and Kafka have in common."""

import signal
from abc import ABC, abstractmethod
from typing import Self

from scheduler.localstack.process import Process


class Server(ABC):
    """A local server, which keeps its port and its data from one start to the next."""

    process: Process

    @abstractmethod
    def launch(self) -> None:
        """Start without waiting, so that several servers can come up side by side."""

    @abstractmethod
    def wait_ready(self) -> None: ...

    @property
    def pid(self) -> int:
        return self.process.pid

    def start(self) -> None:
        self.launch()
        self.wait_ready()

    def stop(self) -> None:
        self.process.stop()

    def restart(self) -> None:
        self.stop()
        self.start()

    def kill(self) -> None:
        self.process.kill()

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()
