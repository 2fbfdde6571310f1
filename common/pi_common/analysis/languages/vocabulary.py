"""Writing down long sets of names."""


def set_of(words: str) -> frozenset[str]:
    """Return the set of the words in a text."""
    return frozenset(words.split())
