"""Bytes that are given as text."""

import base64

BASE64_RULE = "must be base64: letters, digits, + and /, padded with = to a multiple of 4 characters"


def decode_base64(text: str) -> bytes:
    """Decode standard base64, which may be wrapped into lines. Raise `ValueError` for anything else."""
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError(BASE64_RULE) from None
