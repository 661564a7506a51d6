"""A tree in, a command run, a tree out. Knows no branches."""
