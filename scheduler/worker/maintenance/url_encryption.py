"""Finishing an upgrade by encrypting the stored URLs."""

import logging

from scheduler.operations.reencryption import encrypt_urls
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop

log = logging.getLogger(__name__)


class UrlEncryption(Loop):
    name = "url_encryption"
    idle_ratio = 20

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context

    async def run_once(self) -> float:
        if count := await encrypt_urls(self._context.resources):
            log.info("encrypted the URLs of targets", extra={"targets": count})
        return 60
