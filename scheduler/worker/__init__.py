"""The worker role: the loops that schedule and deliver runs in the partitions that it leases."""
