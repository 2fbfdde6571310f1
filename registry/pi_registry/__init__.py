"""The package registry."""
