"""Text that is too valuable to refuse, such as a job's account of its failure."""

import re

MAX_CAUSE_LENGTH = 4096
# Postgres stores neither a NUL nor a lone surrogate.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_GAP = "\n[…]\n"


def storable(text: str, limit: int) -> str:
    """Return at most `limit` characters, with U+FFFD for each that cannot be stored.

    A long text loses its middle, because a message has its point at the start and a log has it at the end.
    """
    if len(text) > limit:
        head = limit // 2
        text = text[:head] + _GAP + text[head + len(_GAP) - limit :]
    return UNSTORABLE.sub("\ufffd", text)
