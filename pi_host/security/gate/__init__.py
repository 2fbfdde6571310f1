"""The gate: the one place that decides whether code may run, and with what access."""
