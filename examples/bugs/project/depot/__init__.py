"""A small warehouse, for bugs to be put into."""
