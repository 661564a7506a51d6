"""These run in the project's own Python, which may be as old as 3.8. They need only its standard library."""
