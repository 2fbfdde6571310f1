"""The commands that talk to a registry."""
