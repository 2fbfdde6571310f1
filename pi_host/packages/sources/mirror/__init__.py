"""Under policy's `mirror`: npm, git and index packages from one registry, with their own ids and pins."""
