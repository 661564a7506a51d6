"""A private benchmark: tasks from a repository's history, runs of tools on them, and reports."""
