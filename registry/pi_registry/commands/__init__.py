"""The commands of `pi-registry`, for whoever operates a registry."""
