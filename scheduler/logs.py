"""Logs as one JSON object a line, on standard error."""

import json
import logging
import traceback
from datetime import UTC, datetime

from schemas.errors import first_line
from schemas.times import format_time

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}

# These repeat, at length, what our own loops report once.
_NOISY = {
    "aiohttp.access": logging.WARNING,
    "aiokafka": logging.CRITICAL,
    "alembic": logging.WARNING,
    "authlib": logging.WARNING,
    "faust": logging.ERROR,
    "httpx2": logging.WARNING,
    "httpcore2": logging.WARNING,
    "mode": logging.ERROR,
    "psycopg": logging.ERROR,
}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": format_time(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        if record.exc_info and (error := record.exc_info[1]):
            entry["error"] = first_line(error)
            entry["stack"] = "".join(traceback.format_tb(error.__traceback__))
        return json.dumps(entry, default=str)


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name, quiet in _NOISY.items():
        logging.getLogger(name).setLevel(quiet)
