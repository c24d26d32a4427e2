"""Decisions about when a queued run may start, and what follows from each attempt."""
