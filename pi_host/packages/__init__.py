"""Sources, resolution, the lock, the store and transactions."""
