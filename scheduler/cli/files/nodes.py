"""A YAML or JSON document as a tree that remembers lines and spellings.

Only the reader of a format knows that `name: 1.10` is text and `max_runs: 10` a number, so a scalar keeps both its
value and its text. The tree is built without recursion and counts what aliases repeat, which bounds depth and size.
"""

import re
from dataclasses import dataclass
from typing import Any

from scheduler.cli.files.text import MAX_BYTES, Source
from schemas.json_text import NUMBER, read_number

MAX_DEPTH = 80
MAX_VALUES = 1_000_000
_MERGE_KEY = "\0<<"  # no key of a file has a NUL, so a quoted "<<" stays an ordinary key
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(slots=True)
class Node:
    value: Any  # a dict or list of nodes, or a scalar
    line: int
    text: str | None = None  # only a scalar has one
    count: int = 1
    length: int = 0
    depth: int = 0

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def as_text(self) -> Any:
        """Return the value like `plain`, but with each scalar except null as it was written."""
        if isinstance(self.value, dict):
            return {key: item.as_text() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.as_text() for item in self.value]
        return None if self.value is None else self.text

    def as_switch(self) -> bool | None:
        return _SWITCHES.get((self.text or "").lower())

    def members(self) -> dict[str, "Node"]:
        return self.value if isinstance(self.value, dict) else {}

    def elements(self) -> list["Node"]:
        return self.value if isinstance(self.value, list) else []

    def at(self, *keys: str) -> "Node":
        """Return the node at this path. A missing one is a null on its parent's line."""
        node = self
        for key in keys:
            node = node.members().get(key) or Node(None, node.line, "")
        return node

    def line_of(self, field: str) -> int:
        """Return the line of a path such as `recurrence.cron` or `calendars[2]`, or of as much of it as exists."""
        node = self
        for step in re.findall(r"[^.\[\]]+", field):
            elements = {str(index): item for index, item in enumerate(node.elements())}
            if (found := node.members().get(step) or elements.get(step)) is None:
                break
            node = found
        return node.line


def unquoted_value(text: str) -> Any:
    """Return a number, true, false or null only where JSON would. `no`, `007` and `2027-01-01` are text."""
    return read_number(text) if NUMBER.fullmatch(text) else _WORDS.get(text, text)


@dataclass(slots=True)
class _Unfinished:
    node: Node
    anchor: str | None
    key: Node | None = None


class TreeBuilder:
    def __init__(self, source: Source) -> None:
        self.documents: list[Node] = []
        self._source = source
        self._open: list[_Unfinished] = []
        self._anchors: dict[str, Node] = {}
        self._count = self._length = 0

    def scalar(self, text: str, line: int, *, quoted: bool, anchor: str | None = None) -> None:
        node = Node(text if quoted else unquoted_value(text), line, text, length=len(text))
        if "\0" in text:
            raise self._source.fault(line, "a text contains a NUL, which cannot be stored")
        if text == "<<" and not quoted and self._open and self._wants_key(self._open[-1]):
            node.text = _MERGE_KEY
        self._count_toward_limits(node)
        self._add(node, anchor)

    def alias(self, anchor: str, line: int) -> None:
        if (named := self._anchors.get(anchor)) is None:
            raise self._source.fault(
                line, f"*{anchor} refers to no earlier, finished &{anchor}; if it is text, quote it"
            )
        node = Node(named.value, line, named.text, named.count, named.length, named.depth)
        self._count_toward_limits(node)
        self._add(node, None)

    def open(self, empty: dict[str, Node] | list[Node], line: int, anchor: str | None = None) -> None:
        node = Node(empty, line, depth=1)
        self._count_toward_limits(node)
        self._open.append(_Unfinished(node, anchor))

    def close(self) -> None:
        closed = self._open.pop()
        if merged := closed.node.members().pop(_MERGE_KEY, None):
            for other in merged.elements() or [merged]:
                if not isinstance(other.value, dict):
                    raise self._source.fault(other.line, "<< takes a mapping or a list of mappings")
                closed.node.value = other.value | closed.node.value
        self._add(closed.node, closed.anchor)

    def _count_toward_limits(self, node: Node) -> None:
        self._count += node.count
        self._length += node.length
        if len(self._open) + node.depth > MAX_DEPTH:
            raise self._source.fault(node.line, f"the nesting is deeper than {MAX_DEPTH} levels")
        if self._count > MAX_VALUES or self._length > MAX_BYTES:
            limit = f"{MAX_VALUES:,} values or {MAX_BYTES // 2**20} MiB"
            raise self._source.fault(node.line, f"the file grows beyond {limit} here, counting what aliases repeat")

    @staticmethod
    def _wants_key(parent: _Unfinished) -> bool:
        return isinstance(parent.node.value, dict) and parent.key is None

    def _add(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = node
        if not self._open:
            self.documents.append(node)
            return
        parent = self._open[-1]
        parent.node.count += node.count
        parent.node.length += node.length
        parent.node.depth = max(parent.node.depth, node.depth + 1)
        if self._wants_key(parent):
            parent.key = node
        elif parent.key is None:
            parent.node.value.append(node)
        else:
            self._set(parent.node.value, parent.key, node)
            parent.key = None

    def _set(self, members: dict[str, Node], key: Node, node: Node) -> None:
        if key.text is None:
            raise self._source.fault(key.line, "a key must be text, not a list or a mapping; is this a {{ template }}?")
        if first := members.get(key.text):
            name = key.text.lstrip("\0")[:80]
            cause = f"the key {name!r} is given twice; the first is on line {first.line}"
            raise self._source.fault(key.line, cause)
        node.line = key.line
        members[key.text] = node
