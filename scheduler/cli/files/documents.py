"""The documents of a YAML or JSON file, as nodes."""

import re
from typing import Any

import yaml

from scheduler.cli.files.nodes import Node, TreeBuilder
from scheduler.cli.files.text import BadFile, Source
from schemas.json_text import MalformedJson, scan_json

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_START = re.compile(r'\s*+([\[{][\s\[{]*+["/]|//)')
_STANDARD_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|timestamp|int|float|bool|null|map|seq)")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_UNQUOTED_CRON = re.compile(r"(cron|schedule):\s+[*@]")
_NO_BREAK_SPACE = re.compile("(^ *|[:-])\xa0")
_SURROGATE = re.compile("[\ud800-\udfff]")
# YAML allows a tab on a blank line or before a comment, but PyYAML does not. In a block of text, the tab is content.
_TEXT_BLOCK = r"[ \t][|>][-+1-9]{0,2}[ \t]*+(?:#.*+)?\n(?: *+\n)*+( ++).*+(?:\n(?:\2.*+| *+$))*+"
_BLOCK_OR_IGNORABLE_TAB = re.compile(rf"({_TEXT_BLOCK})|^ *+\t[ \t]*+(?=#|$)", re.MULTILINE)


def read_documents(source: Source) -> list[Node]:
    """Return the documents of a file, without the empty ones."""
    if _JSON_START.match(source.text) and "\n---" not in source.text:
        return read_json(source)
    try:
        return _read_yaml(source)
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(source, error) from None
    except yaml.reader.ReaderError as error:
        found = yaml.reader.Reader.NON_PRINTABLE.search(source.text)
        line = source.line_at(found.start()) if found else None
        raise source.fault(line, f"not valid YAML: {error.reason}") from None


def read_json(source: Source) -> list[Node]:
    """Return the values of a JSON file. PyYAML cannot read them, because it refuses escaped emoji and long keys."""
    tree = TreeBuilder(source)
    try:
        for line, text, is_string in scan_json(source.text):
            if _SURROGATE.search(text):
                raise source.fault(line, "a text contains half of a surrogate pair, or bytes that are not UTF-8")
            if is_string or text not in "{[]}":
                tree.scalar(text, line, quoted=is_string)
            elif text in "{[":
                tree.open({} if text == "{" else [], line)
            else:
                tree.close()
    except MalformedJson as error:
        raise source.fault(error.line, error.problem) from None
    return tree.documents


def _read_yaml(source: Source) -> list[Node]:
    tree = TreeBuilder(source)
    event: Any
    for event in yaml.parse(_BLOCK_OR_IGNORABLE_TAB.sub(r"\1", source.text), _LOADER):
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
            return source.fault(near + 1, "this line has a no-break space (U+00A0), where YAML needs a plain one")
    cause = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != index:
        cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return source.fault(index + 1, cause)
