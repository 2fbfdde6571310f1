"""Keeping a healthy start silent: a remark is said when it is new, and not again."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

from pi_host.config.places import Places


class Remark(str):
    """A warning about a set-up that is healthy. A start says it once, and `pi doctor` whenever it is run."""


def still_to_say(warnings: Sequence[str], places: Places) -> list[str]:
    """Return the warnings less the remarks that an earlier start has made, and note the others as made."""
    return [each for each in warnings if not isinstance(each, Remark) or _is_new(each, places)]


def _is_new(remark: Remark, places: Places) -> bool:
    mark = places.cache_dir / "said" / hashlib.sha256(remark.encode(errors="replace")).hexdigest()
    if mark.exists():
        return False
    with suppress(OSError):  # where nothing can be written, it is said each time
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return True
