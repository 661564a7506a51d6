"""Repair with no model: find suspect lines by coverage, and try small edits to them."""
