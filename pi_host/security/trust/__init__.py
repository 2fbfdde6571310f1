"""Project trust: whether a folder's own resources may load."""
