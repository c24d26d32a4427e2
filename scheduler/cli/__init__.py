"""The `duecourse` command."""
