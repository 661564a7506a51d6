"""Working out what a project needs, from the files in its tree. Knows git trees, not containers."""
