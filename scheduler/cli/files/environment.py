"""Replacing a file's references, `{env: NAME}`, with the values of environment variables."""

import os
import re
from collections.abc import Collection, Sequence

from scheduler.cli.client.address import find_stack_file, read_stack_file
from scheduler.cli.files.schedule_file import Entry
from scheduler.cli.files.text import refuse_all
from schemas.errors import InvalidInput
from schemas.free_text import UNSTORABLE
from schemas.secret_fields import SecretField, is_reference, secret_fields

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,499}")
_SHELL_STYLE = re.compile(r"\$\{\w+\}|(^|\s)\$[A-Z_][A-Z0-9_]*$")
_OWN_SECRET = re.compile(r"DUECOURSE_\w*(TOKEN|KEYS?|PASSWORD|SECRET|DATABASE_URL)", re.IGNORECASE)
_SHORTEST_OWN_SECRET = 12  # A shorter one, such as a local password, could be part of another value by chance.


def resolve_references(entries: Sequence[Entry], token: str) -> list[str]:
    """Put each reference's value in its place, and return the variables' names. Raise with every bad reference."""
    own, names, faults = _own_secrets(token), set(), []
    for entry in entries:
        for field in secret_fields(entry.section, entry.body):
            given = field.value
            try:
                if is_reference(given):
                    field.holder[field.key] = _value_of(field, own)
                    names.add(given["env"])
                elif entry.section == "targets" and isinstance(given, str) and _SHELL_STYLE.search(given):
                    raise InvalidInput(
                        field.path, "has a $variable; write {env: NAME}, which stands for the whole value"
                    )
            except InvalidInput as error:
                faults.append(entry.fault(*error.faults[0]))
    refuse_all(faults)
    return sorted(names)


def _value_of(field: SecretField, own_secrets: Collection[str]) -> str:
    name = field.value["env"]
    if len(field.value) > 1 or not isinstance(name, str) or not _VARIABLE.fullmatch(name):
        raise InvalidInput(field.path, "must be {env: NAME}, with a name of letters, digits and _")
    if name.upper().startswith("DUECOURSE_"):
        raise InvalidInput(field.path, f"cannot be {name}: a file may not read Duecourse's own settings")
    value = os.environ.get(name, "").strip()
    if not value:
        raise InvalidInput(
            field.path, f"the environment variable {name} is {'empty' if name in os.environ else 'not set'}"
        )
    if UNSTORABLE.search(value):
        raise InvalidInput(field.path, f"the environment variable {name} is not UTF-8")
    if any(secret == value or (len(secret) >= _SHORTEST_OWN_SECRET and secret in value) for secret in own_secrets):
        raise InvalidInput(field.path, f"cannot be {name}: it contains one of Duecourse's own tokens or keys")
    return value


def _own_secrets(token: str) -> set[str]:
    """Return the secrets of Duecourse itself, which a pipeline may also have under other names."""
    settings = [*read_stack_file(find_stack_file()).items(), *os.environ.items()]
    values = [value for name, value in settings if _OWN_SECRET.fullmatch(name)]
    return {token, *(part.strip() for value in values for part in value.split(","))}
