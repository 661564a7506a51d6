"""Labs: sandboxes tied to branches."""
