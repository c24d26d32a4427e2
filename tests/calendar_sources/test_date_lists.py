import pytest

from scheduler.calendar_sources.date_lists import read_date_list
from schemas.errors import InvalidInput

NAMED = {"2027-05-01": "Fête du Travail", "2027-12-25": "Christmas, first day"}


def read(text, order=None, column=None):
    return read_date_list(text, order, column).to_json()


@pytest.mark.parametrize(
    "text",
    [
        'Date,Name\n2027-05-01,Fête du Travail\n2027-12-25,"Christmas, first day"\n,\n\n',
        "Date;Name;Seen\n2027-05-01;Fête du Travail;yes\n2027-12-25;Christmas, first day;yes\n;;no",
        "Fête du Travail;2027-05-01\nChristmas, first day;2027-12-25",
        "sep=;\nTag;Datum\nFête du Travail;2027-05-01 00:00:00\n;\nChristmas, first day;25.12.2027 0:00\n",
        "Off 2027-2028\t\t\n\nDay\tWhen\tWhat\nSat\t1-May-27\tFête du Travail\nSat\t25-Dec-27\tChristmas, first day",
        '"Saturday, May 1, 2027",Fête du Travail\n"Dec 25th, 2027 12:00:00 AM", "Christmas, first day"\n',
        'No,Date,Notes,Holiday\n1,46508,"a\nb",Fête du Travail\n2,46746.0,c,"Christmas, first day"\n',
        'Id,Date,Name\n46001,2027/5/1,Fête du Travail\nId,Date,Name\n# winter\n46002,20271225,"Christmas, first day"\n',
    ],
)
def test_a_list_gives_the_same_dates_and_names_however_it_was_saved(text):
    found = read(text)
    assert (found["dates"], found["names"]) == (list(NAMED), NAMED)


@pytest.mark.parametrize("text", ["May 1, 2027\nDecember 25, 2027\n", "2027-05-01, 2027-12-25", "Date\n46508\n46746"])
def test_a_list_needs_no_names(text):
    assert (read(text)["dates"], read(text)["names"]) == (list(NAMED), {})


def test_a_date_with_two_readings_is_refused_until_the_order_is_given():
    text = "25/12/2027\n03/04/2027\n"
    with pytest.raises(InvalidInput, match="date_order: line 2: '03/04/2027' could be 4 March 2027 or 3 April 2027"):
        read(text)
    assert read(text, "day_first")["dates"] == ["2027-04-03", "2027-12-25"]
    assert read("3/4/27", "month_first")["dates"] == ["2027-03-04"]
    with pytest.raises(InvalidInput, match="'25/12/2027' is not a date that exists when read month-first"):
        read(text, "month_first")


def test_of_several_columns_of_dates_one_is_chosen_unless_they_are_a_start_and_an_end():
    text = "Date,Observed\n2027-12-25,2027-12-27\n"
    with pytest.raises(InvalidInput, match="date_column: the columns 'Date' and 'Observed'"):
        read(text)
    assert read(text, column="observed")["dates"] == read(text, column="2")["dates"] == ["2027-12-27"]
    spans = "Start date,End date\n2027-08-02,2027-08-03\n2027-12-25,\n"
    assert read(spans)["dates"] == ["2027-08-02", "2027-08-03", "2027-12-25"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither an .ics file nor a list of dates"),
        ("2027-02-30\n2027-12-25", "line 1: '2027-02-30' is not a date that exists"),
        ("1 Mai 2027,a\n25 Dec 2027,b", "line 1: '1 Mai 2027' is not a date"),
        ("2027-12-25,a\nTBD,b", "line 2: 'TBD' is not a date"),
        ("2027-12-25,a\n########,b", "line 2: '########' is not a date"),
        ("2027-12-25,a\n,Easter", "line 2, 'Easter', has no date"),
        ("2027-12-24 23:00", "has a time of day"),
        ("25/12/27", "could have its year first or last"),
        ('2027-12-25,"a\n2027-12-26,b\n', "line 1 opens a quote"),
        ("From,To\n2027-01-01,2099-01-01", "line 2 brings the dates over a calendar's limit of 5,000"),
        (("2027-12-25" + ",a" * 99 + "\n") * 601, "more than 60,000 cells"),
        ("\n" * 20_001, "more than 20,000 lines"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_is_refused_and_never_passed_over(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(text)
