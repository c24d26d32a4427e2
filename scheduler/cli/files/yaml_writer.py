"""Writing YAML that reads back as the same JSON, here and in YAML 1.1 and 1.2 tools."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from schemas.json_text import dump_json

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_PLAIN = re.compile(r"[A-Za-z/][ -~]*")
_KEYWORD = re.compile(r"y|n|yes|no|on|off|true|false|null", re.IGNORECASE)
_REORDERING = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_EXPONENT = re.compile(r"[0-9][eE]")
_NO_FOLDING = 2**30


def write_yaml(value: Any) -> str:
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(), *_events(value)]
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    text: str = yaml.emit(events, Dumper=_DUMPER, allow_unicode=True, width=_NO_FOLDING)
    # The emitter escapes control characters, but not these. They are always inside double quotes.
    return _REORDERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key, item in value.items():
            yield from _events(key)
            yield from _events(item)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    elif isinstance(value, str):
        plain = _PLAIN.fullmatch(value) and not _KEYWORD.fullmatch(value)
        yield yaml.ScalarEvent(None, None, (True, True), value, style=None if plain else '"')
    else:
        text = dump_json(value).decode()
        # To YAML 1.1, a bare 1e3 is text.
        tag = "tag:yaml.org,2002:float" if _EXPONENT.search(text) else None
        yield yaml.ScalarEvent(None, tag, (tag is None, False), text)
