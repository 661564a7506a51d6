"""From flags, settings, trust and detection to the description of a sandbox."""
