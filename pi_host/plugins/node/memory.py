"""The sizes of Node's heap."""

# Each thread with JavaScript reserves 512 MiB for compiled code, and some stacks. This allows 16 of them.
RESERVED_MB = 16 * 540


def heap_flags(limit_mb: int, version: str) -> list[str]:
    """Return the flags that make V8 collect its garbage before that alone would pass the limit, if any."""
    if not limit_mb:
        # Most of what a start makes is kept, so an early collection is waste. Node refuses a flag that V8 has
        # dropped, so this undocumented one goes only to the versions that it was tried with.
        return ["--initial-old-space-size=128"] if version.startswith(("22.", "24.")) else []
    young = min(max(limit_mb // 64, 1), 16)  # V8 keeps two such spaces, and a third for large objects
    return [f"--max-semi-space-size={young}", f"--max-old-space-size={max(limit_mb * 7 // 8, 1)}"]
