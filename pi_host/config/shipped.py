"""Where the manual and the example packages are, which come with this program."""

from pathlib import Path


def shipped_folder() -> Path:
    """Return the folder with `docs` and `example_packages`: the checkout, or one beside the code."""
    top = Path(__file__).parents[2]
    return top if (top / "docs/authors.md").is_file() else top / "pi_host_manual"
