"""The settings files: configuration.yaml and .patchlab.json."""
