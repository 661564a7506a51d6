"""What is stored, where, its versions and its locks."""
