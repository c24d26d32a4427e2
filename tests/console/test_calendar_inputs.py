def test_a_calendar_takes_holidays_and_a_file_and_an_edit_keeps_their_names(console):
    console.enter("calendars")
    console.press("New calendar")
    console.fill("Name", "closed")
    console.press("Add country or market")
    console.fill("Country", "GB")
    console.fill("Subdivision", "ENG")
    console.fill("Dates", "2031-06-02 Away day, by the sea")
    listed = "Noël;2031-12-25\r\n".encode("cp1252")
    console.field("File").set_input_files({"name": "old.csv", "mimeType": "text/csv", "buffer": listed})
    console.sees("Saving adds 1 date")
    console.sees("CSV UTF-8")
    listed = "Fête;03/04/2031\r\n".encode("utf-16")
    console.field("File").set_input_files({"name": "days.csv", "mimeType": "text/csv", "buffer": listed})
    console.sees("could be 4 March 2031 or 3 April 2031")
    console.field("Order of day and month").select_option("day_first")
    console.sees("2031-04-03 Fête")
    console.confirm("Save calendar")
    console.sees("Holidays of GB ENG")
    console.press("Edit closed")
    console.sees("Nothing is changed yet.")
    console.fill("Working days", "2031-05-26")
    console.confirm("Save calendar")
    console.sees("not 2031-05-26")
    saved = console.api.get("/calendars/closed")
    assert saved["holidays"] == [{"country": "GB", "subdivision": "ENG"}]
    assert saved["names"] == {"2031-04-03": "Fête", "2031-06-02": "Away day, by the sea"}
    assert sorted(saved["dates"]) == sorted(saved["names"])


def test_the_list_shows_a_calendar_that_has_run_out_of_dates(console):
    console.api.put("/calendars/old", {"dates": ["2020-12-25"]})
    console.enter("calendars")
    console.sees("The calendar old ran out of dates on 25 December 2020")
