import pytest

from scheduler.calendar_sources.holiday_lists import expand
from schemas.api.calendars import HolidaySource
from schemas.errors import InvalidInput


def data(**source):
    return expand(HolidaySource(**source), "holidays[0].", 2026)


def in_2026(**source):
    named = data(**source)["dates"].items()
    return {day[5:]: name for name, days in named for day in days if day.startswith("2026")}


def test_england_has_its_bank_holidays_and_the_days_on_which_they_are_observed():
    days = in_2026(country="GB", subdivision="ENG")
    assert sorted(days) == ["01-01", "04-03", "04-06", "05-04", "05-25", "08-31", "12-25", "12-26", "12-28"]
    assert days == in_2026(country="uk", subdivision="England") == in_2026(country="GBR", subdivision="gb-eng")


def test_a_market_has_its_own_holidays():
    assert ("04-03" in in_2026(market="XNYS"), "04-03" in in_2026(country="US")) == (True, False)


def test_a_category_adds_to_the_public_holidays():
    public, with_banks = in_2026(country="AT"), in_2026(country="AT", categories=["bank"])
    assert public.keys() < with_banks.keys()
    assert ("12-24" in public, "12-24" in with_banks) == (False, True)


def test_names_do_not_follow_the_locale(monkeypatch):
    monkeypatch.setenv("LANGUAGE", "uk")
    assert in_2026(country="DE")["12-25"] == "Christmas Day"
    assert in_2026(country="DE", language="de")["01-01"] == "Neujahr"


def test_the_data_is_complete_only_as_far_as_the_package_has_tables():
    assert data(country="GB")["complete_until"] == "2100-12-31"
    india = data(country="IN")
    assert india["complete_until"] == max(india["dates"][india["then_missing"]])[:4] + "-12-31" < "2100"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"country": "Germny"}, r"country: 'Germny' .* did you mean DE \(Germany\)"),
        ({"country": "XX"}, "country: 'XX' is not a country"),
        ({"country": "NYSE"}, "country: 'NYSE' .* give it as `market`"),
        ({"market": "NYSX"}, "market: 'NYSX' .* did you mean .*NYS"),
        ({"country": "GB", "subdivision": "EN"}, "subdivision: 'EN' .* did you mean ENG.* ENG, NIR, SCT or WLS"),
        ({"country": "GB", "categories": ["bank"]}, r"categories\[0\]: 'bank' is not a category of GB; give public"),
        ({"country": "DE", "language": "xx"}, "language: 'xx' .* de, "),
    ],
)
def test_an_unknown_name_is_refused_with_a_suggestion(source, message):
    with pytest.raises(InvalidInput, match=rf"holidays\[0\]\.{message}"):
        data(**source)
