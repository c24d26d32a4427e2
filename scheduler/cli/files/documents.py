"""The documents of a YAML or JSON file, as nodes."""

import re
from typing import Any

import yaml

from scheduler.cli.files.json_nodes import read_json
from scheduler.cli.files.nodes import Node, TreeBuilder
from scheduler.cli.files.text import BadFile, Source

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_START = re.compile(r'\s*+([\[{][\s\[{]*+["/]|//)')
_STANDARD_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|timestamp|int|float|bool|null|map|seq)")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_UNQUOTED_CRON = re.compile(r"(cron|schedule):\s+[*@]")
_NO_BREAK_SPACE = re.compile("(^ *|[:-])\xa0")
_BLANK_WITH_TAB = re.compile(r"^ *\t[ \t]*(?=#|$)", re.MULTILINE)


def read_documents(source: Source) -> list[Node]:
    """Empty documents are left out."""
    if _JSON_START.match(source.text) and "\n---" not in source.text:
        return read_json(source)
    text = source.text
    try:
        try:
            return _read_yaml(source, text)
        except yaml.MarkedYAMLError:
            # YAML allows a tab on a blank line or before a comment, but its library does not.
            return _read_yaml(source, _BLANK_WITH_TAB.sub("", text))
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(source, error) from None
    except yaml.reader.ReaderError as error:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = source.line_at(found.start()) if found else None
        raise source.fault(line, f"not valid YAML: {error.reason}") from None


def _read_yaml(source: Source, text: str) -> list[Node]:
    tree = TreeBuilder(source)
    event: Any
    for event in yaml.parse(text, _LOADER):
        line = event.start_mark.line + 1
        tag = getattr(event, "tag", None)
        if tag and not _STANDARD_TAG.fullmatch(tag):
            raise source.fault(line, f"the tag {tag} is not supported; if it is text, quote it")
        if isinstance(event, yaml.ScalarEvent):
            quoted = tag in _TEXT_TAGS if tag else bool(event.style)
            tree.scalar(event.value, line, quoted=quoted, anchor=event.anchor)
        elif isinstance(event, yaml.AliasEvent):
            tree.alias(str(event.anchor), line)
        elif isinstance(event, yaml.CollectionStartEvent):
            tree.open({} if isinstance(event, yaml.MappingStartEvent) else [], line, event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            tree.close()
    return [document for document in tree.documents if document.value is not None]


def _syntax_fault(source: Source, error: yaml.MarkedYAMLError) -> BadFile:
    lines = source.text.split("\n")
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    if re.match(r" *\t", lines[index]):
        return source.fault(index + 1, "this line is indented with a tab, and YAML takes only spaces")
    if _UNQUOTED_CRON.search(lines[index]):
        return source.fault(index + 1, "a cron expression that starts with * or @ needs quotes in YAML")
    if lines[index].startswith("```"):
        return source.fault(index + 1, "this line is a Markdown code fence; remove it")
    for near in range(max(index - 1, 0), index + 1):
        if _NO_BREAK_SPACE.search(lines[near]):
            return source.fault(near + 1, "this line holds a no-break space (U+00A0), where YAML needs a plain one")
    cause = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != index:
        cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return source.fault(index + 1, cause)
