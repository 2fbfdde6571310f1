"""The sizes of Node's heap."""

# Each thread with JavaScript reserves 512 MiB for compiled code, and some stacks. This allows 16 of them.
RESERVED_MB = 16 * 540
FIRST_COLLECTION_MB = 128
# V8 keeps two spaces of this size, and a third for large objects, in the process of each confined package.
MAX_YOUNG_MB = 2


def heap_flags(limit_mb: int, version: str) -> list[str]:
    """Return the flags that make V8 collect its garbage before that alone would pass the limit, if any."""
    if not limit_mb:
        return _first_collection_at(FIRST_COLLECTION_MB, version)
    young = min(max(limit_mb // 64, 1), MAX_YOUNG_MB)
    return [
        f"--max-semi-space-size={young}",
        f"--max-old-space-size={max(limit_mb * 7 // 8, 1)}",
        *_first_collection_at(min(max(limit_mb // 16, 1), FIRST_COLLECTION_MB), version),
        "--v8-pool-size=1",  # the workers are many, and compete for the cores as it is
    ]


def _first_collection_at(size_mb: int, version: str) -> list[str]:
    # Most of what a start makes is kept, so an early collection is waste. Node refuses a flag that V8 has
    # dropped, so this undocumented one goes only to the versions that it was tried with.
    return [f"--initial-old-space-size={size_mb}"] if version.startswith(("22.", "24.")) else []
