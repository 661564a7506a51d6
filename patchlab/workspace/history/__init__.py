"""What a sandbox may learn of a repository's past. `packing.py` puts the steps together."""
