"""Decisions about when a schedule is due, and which of its instants become runs."""
