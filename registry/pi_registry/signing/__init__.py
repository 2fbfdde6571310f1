"""Checking and keeping signatures, of published files and of organisations' policies."""
