"""Changing single values in a file of settings, and leaving every other byte as its owner wrote it."""
