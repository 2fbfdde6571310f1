"""Tool approval: whether one call of a tool may run."""
