"""The command line: the only part that parses arguments, prints or asks."""
