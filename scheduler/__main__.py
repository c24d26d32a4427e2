"""`python -m scheduler` is the `duecourse` command."""

from scheduler.cli.main import main

main()
