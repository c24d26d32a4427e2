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


def test_a_list_in_a_windows_code_page_gives_its_dates_and_says_how_to_keep_its_names(cli):
    (cli.folder / "feries.csv").write_text("Fête;Date\r\nNoël;25/12/2031\r\nToussaint;2031-11-01\r\n", "cp1252")
    assert "CSV UTF-8" in cli("calendar create feries -f feries.csv").stderr
    shown = cli.json("calendar show feries")
    assert (shown["dates"], shown["names"]) == (["2031-11-01", "2031-12-25"], {"2031-11-01": "Toussaint"})
    (cli.folder / "feries.csv").write_text("2031-11-01\r\n25\xa0Dec\xa02031\r\n", "cp1252")
    assert "CSV UTF-8" in cli("calendar update feries -f feries.csv", code=5).stderr
    (cli.folder / "feries.yaml").write_text("description: Fériés\n", "cp1252")
    assert "line 1: the byte 0xE9 is not UTF-8" in cli("calendar update feries -f feries.yaml", code=5).stderr
    (cli.folder / "feries.xlsx").write_bytes(b"PK\x03\x04\x14\x00\xe9")
    assert "CSV UTF-8" in cli("calendar update feries -f feries.xlsx", code=5).stderr
