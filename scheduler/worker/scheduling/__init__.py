"""The loops that turn due instants into runs."""
