"""Reading a person from the claims that a provider gives."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from scheduler.sign_in.rules import Rule

Claims = Mapping[str, Any]

MAX_NAME_LENGTH = 320
_SPACE_SEPARATED = ("scope", "scp")
_VERIFIED = ("email_verified", "xms_edov")  # the second is Entra's


class Person(NamedTuple):
    actor: str
    name: str
    has_name: bool  # False if `name` is only the provider's id for them
    values: dict[str, list[str]]  # by claim, those that some rule matches


def read_person(issuer: str, sources: Sequence[Claims], rules: Sequence[Rule]) -> Person:
    """Return the person whom the sources describe. All have the same `sub`.

    The actor is a hash, because it goes to Kafka and some providers use the email address as `sub`.
    """
    subject = sources[0]["sub"]
    actor = "user:" + hashlib.sha256(json.dumps([issuer.rstrip("/"), subject]).encode()).hexdigest()[:32]
    name = next(filter(str.strip, _names(sources)), None)
    values: dict[str, list[str]] = {}
    for rule in rules:
        if matched := set(filter(rule.pattern.fullmatch, _trusted_values(sources, rule.claim))):
            values[rule.claim] = sorted(matched.union(values.get(rule.claim, ())))
    shown = "".join(filter(str.isprintable, name or subject))[:MAX_NAME_LENGTH]
    return Person(actor, shown, name is not None, values)


def _names(sources: Sequence[Claims]) -> Iterator[str]:
    """Yield what the person may be called, the best first. People edit their `name`, so it may not be an address."""
    for claim in ("email", "preferred_username", "upn"):
        yield from _trusted_values(sources, claim)
    yield from (name for name in _trusted_values(sources, "name") if "@" not in name)
    if not any(_verified(source) is False for source in sources):
        yield from (address for source in sources for address in _texts(source.get("email")))


def _trusted_values(sources: Sequence[Claims], claim: str) -> Iterator[str]:
    """Yield a claim's values, but for an email address that is not verified.

    Where the provider calls an address unverified, it does not count as a user name either.
    """
    unverified = {str(source.get("email")).lower() for source in sources if _verified(source) is False}
    for source in sources:
        if claim != "email" or _verified(source):
            for value in _texts(_find(source, claim)):
                if value.isprintable() and value.lower() not in unverified:
                    yield from value.split() if claim in _SPACE_SEPARATED else [value]


def _verified(claims: Claims) -> bool | None:
    """Return whether the email address is verified, or None if the provider does not say."""
    stated = next((claims[name] for name in _VERIFIED if claims.get(name) is not None), None)
    return None if stated is None or "email" not in claims else stated is True or stated == "true"


def _find(claims: Any, path: str) -> Any:
    """Return the claim at a dotted path. A name may have dots of its own, as a URL does."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    nested = (_find(claims[name], path[len(name) + 1 :]) for name in claims if path.startswith(name + "."))
    return next((found for found in nested if found is not None), None)


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, str) else json.dumps(item) for item in items if isinstance(item, str | int)]
