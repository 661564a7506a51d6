"""The Python API. Every front end is a client of this package, and imports no other."""
