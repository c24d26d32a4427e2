"""Claims as the common providers give them, and the rules that map them."""

import pytest

from scheduler.settings import load_settings
from scheduler.sign_in.claims import read_person
from scheduler.sign_in.rules import Rule, rights_of
from schemas.errors import Misconfigured

EMAIL = {"email": "Ann@Acme.example"}


def may_write(claims, claim, value):
    rules = [Rule(claim=claim, value=value, role="write", tenants=[] if "{" in value else ["acme"])]
    return list(rights_of(rules, read_person("https://id.example", [{"sub": "1"} | claims], rules).values).tenants)


@pytest.mark.parametrize(
    ("claims", "claim", "value"),
    [
        ({"realm_access": {"roles": ["x", "acme-write"]}}, "realm_access.roles", "{tenant}-write"),
        ({"resource_access": {"due.course": {"roles": ["w"]}}}, "resource_access.due.course.roles", "w"),
        ({"groups": ["/tenants/acme"]}, "groups", "/tenants/{tenant}"),
        ({"roles": ["Schedules.Write"]}, "roles", "Schedules.Write"),
        ({"scp": "openid schedules"}, "scp", "schedules"),
        ({"groups": "Acme Admins"}, "groups", "Acme Admins"),
        ({"https://acme.example/app": {"tenant": "acme"}}, "https://acme.example/app.tenant", "{tenant}"),
        ({"hd": "acme.example"}, "hd", "acme.example"),
        ({"staff": True}, "staff", "true"),
        (EMAIL | {"email_verified": True}, "email", "*@acme.example"),
        (EMAIL | {"email_verified": "true"}, "email", "ann@acme.example"),
        (EMAIL | {"xms_edov": True}, "email", "ann@acme.example"),
    ],
)
def test_a_claim_maps_whether_it_is_nested_a_list_or_a_text(claims, claim, value):
    assert may_write(claims, claim, value) == ["acme"]


@pytest.mark.parametrize(
    ("claims", "claim", "value"),
    [
        (EMAIL, "email", "*@acme.example"),
        (EMAIL | {"email_verified": False}, "email", "*@acme.example"),
        (EMAIL | {"email_verified": "false"}, "email", "*@acme.example"),
        (EMAIL | {"email_verified": False, "upn": "ann@acme.example"}, "upn", "*@acme.example"),
        ({"email": "ann@acme.example.org", "email_verified": True}, "email", "*@acme.example"),
        ({"email": "ann@acmeXexample", "email_verified": True}, "email", "*@acme.example"),
        ({"groups": "not admins"}, "groups", "admins"),
        ({"groups": ["Admins", "admins\n", ["admins"], {"admins": 1}, None]}, "groups", "admins"),
        ({"groups": ["t/../acme", "t/*"]}, "groups", "t/{tenant}"),
        ({"realm_access": "roles"}, "realm_access.roles", "*"),
    ],
)
def test_an_unverified_email_or_a_near_miss_maps_to_nothing(claims, claim, value):
    assert may_write(claims, claim, value) == []


def test_write_wins_over_read_and_the_operator_over_both():
    rules = [Rule(claim="g", value=f"{role}:{{tenant}}", role=role) for role in ("write", "read")]
    rules.append(Rule(claim="g", value="sre", role="operator"))
    assert rights_of(rules, {"g": ["read:a", "write:a", "read:b"]}) == (False, {"a": "write", "b": "read"})
    assert rights_of(rules, {"g": ["read:a", "sre"]}) == (True, {})


@pytest.mark.parametrize(
    ("claims", "name"),
    [({"email": "ann@acme.example"}, "ann@acme.example"), ({"name": "boss@acme.example"}, "00u1")],
)
def test_an_address_names_a_person_better_than_an_id_but_not_if_they_typed_it_as_their_name(claims, name):
    assert read_person("https://id.example", [{"sub": "00u1"} | claims], []).name == name


def test_a_person_is_never_named_by_an_unverified_email_and_their_actor_gives_nothing_away():
    claims = {"sub": "ann@acme.example", "email": "boss@acme.example", "email_verified": False, "name": "Ann\x1b"}
    person = read_person("https://id.example", [claims | {"preferred_username": "ann"}], [])
    assert (person.name, person.actor) == ("ann", read_person("https://id.example/", [claims], []).actor)
    assert "ann" not in person.actor
    assert person.actor != read_person("https://other.example", [claims], []).actor


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ISSUER", "http://id.example", "DUECOURSE_OIDC_ISSUER: must be an https URL"),
        ("CLIENT_ID", "", "DUECOURSE_OIDC_CLIENT_ID is not set"),
        ("RULES", "[]", "DUECOURSE_OIDC_RULES is not set"),
        ("RULES", '[{"claim": "g", "value": "x", "role": "read"}]', "RULES.0: the role read needs either tenants"),
        ("RULES", '[{"claim": "g", "value": "x", "role": "operator", "tenants": ["a"]}]', "so it takes none"),
        ("RULES", '[{"claim": "g", "value": "x", "role": "operator", "tenant": "a"}]', "RULES.0.tenant"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, name, value, message):
    good = {"ISSUER": "https://id.example", "CLIENT_ID": "c", "REDIRECT_URL": "https://due.example/"}
    for each, text in (good | {"RULES": '[{"claim": "g", "value": "x", "role": "operator"}]', name: value}).items():
        monkeypatch.setenv(f"DUECOURSE_OIDC_{each}", text)
    with pytest.raises(Misconfigured, match=message):
        load_settings().sign_in()
