"""The worker role: duties that decide and dispatch for the partitions it leases."""
