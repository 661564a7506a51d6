"""Tool manifests, their discovery, trust and credentials."""
