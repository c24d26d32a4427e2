"""The duty that finishes an upgrade by encrypting the stored URLs."""

import logging

from scheduler.operations.url_encryption import encrypt_urls
from scheduler.worker.duty import Duty
from scheduler.worker.shift import Shift

log = logging.getLogger(__name__)


class UrlEncryption(Duty):
    name = "url_encryption"
    thrift = 20

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift

    async def run_once(self) -> float:
        if count := await encrypt_urls(self._shift.resources):
            log.info("encrypted the URLs of targets", extra={"targets": count})
        return 60
