"""The loops that send queued runs and record the results."""
