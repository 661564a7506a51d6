"""Test outcomes, their classes before and after a patch, and reports. Knows neither git nor Podman."""
