"""Other harnesses' formats."""
