"""Sources, snapshots and fan-out. Knows git, not containers."""
