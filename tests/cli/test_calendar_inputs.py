from tests.support.calendar_files import ics


def test_a_calendar_takes_holidays_and_an_edit_keeps_what_it_does_not_name(cli):
    cli("calendar create pay --holidays GB-ENG --market XNYS --working-date 2031-05-26 --date '2031-06-02=Away day'")
    shown = cli.json("calendar update pay --add --holidays AT+bank")
    assert shown["holidays"] == [
        {"country": "GB", "subdivision": "ENG"},
        {"market": "XNYS"},
        {"country": "AT", "categories": ["bank"]},
    ]
    assert (shown["working_dates"], shown["names"]) == (["2031-05-26"], {"2031-06-02": "Away day"})
    (cli.folder / "pay.json").write_text(cli("calendar show pay --json").stdout)
    assert cli.json("calendar update pay -f pay.json") == shown


def test_a_calendar_is_read_from_an_ics_file_or_a_spreadsheet(cli):
    (cli.folder / "closed.ics").write_text(ics("DTSTART;VALUE=DATE:20310602 SUMMARY:Away day"))
    assert "2031-06-02 (Away day)" in cli("calendar create closed -f closed.ics --weekly sun").stdout
    (cli.folder / "closed.txt").write_text("Name\tDate\r\nFête\t03/04/2031\r\n", encoding="utf-16")
    refusal = cli("calendar update closed -f closed.txt", code=5).stderr
    assert all(part in refusal for part in ("closed.txt", "line 2", "03/04/2031", "--date-order"))
    shown = cli.json("calendar update closed -f closed.txt --date-order day-first")
    assert (shown["dates"], shown["names"], len(shown["weekly"])) == (["2031-04-03"], {"2031-04-03": "Fête"}, 1)
