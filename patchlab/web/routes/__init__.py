"""A module for each part of the app. Its `ROUTES` are each a method, a path and a function."""
