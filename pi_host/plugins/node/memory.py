"""Fitting Node to a memory limit."""

# Each thread with JavaScript reserves 512 MiB for compiled code, and some stacks. This allows 16 of them.
RESERVED_MB = 16 * 540


def heap_flags(limit_mb: int) -> list[str]:
    """Return the flags that make V8 collect its garbage before that alone would pass the limit, if any."""
    if not limit_mb:
        return [
            "--min-semi-space-size=8"
        ]  # most of what a start makes is kept, so collecting it early is waste
    young = min(max(limit_mb // 64, 1), 16)  # V8 keeps two such spaces, and a third for large objects
    return [f"--max-semi-space-size={young}", f"--max-old-space-size={max(limit_mb * 7 // 8, 1)}"]
