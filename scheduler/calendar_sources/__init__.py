"""Where a calendar's dates come from: the `holidays` package, `.ics` files and lists of dates."""
