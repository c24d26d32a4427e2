"""The loops that monitor the service and remove old data."""
