"""Podman. Knows containers, not git."""
