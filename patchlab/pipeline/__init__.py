"""Unattended runs: a task is queued, planned, carried out, tested and reviewed in an ordinary lab."""
