"""Python. `reader` is the way in."""
