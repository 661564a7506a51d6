"""The same checks before and after a patch, in fresh sandboxes."""
