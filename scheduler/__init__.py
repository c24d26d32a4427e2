"""The scheduler itself: recurrence, decisions, storage, worker, API and command line."""
