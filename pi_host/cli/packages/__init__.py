"""The commands that change, list and configure packages."""
