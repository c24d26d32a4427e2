"""Cron, rrule, every and at."""
