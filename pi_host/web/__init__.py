"""Fetching over HTTP, for the package manager and for policy."""
