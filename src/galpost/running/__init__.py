"""Partitions, workers and resuming, for any job."""
