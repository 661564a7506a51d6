"""What proposes edits. `job.py` is all that a runtime has to know."""
