"""Recipes for sandbox images, and their cache."""
