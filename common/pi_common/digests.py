"""The one hash of a package's unpacked files, which locks and mirrors hold."""

import hashlib
import json
from collections.abc import Mapping


def tree_digest(files: Mapping[str, str]) -> str:
    """Hash a map of paths. A file is `sha256:HEX`, then `+x` if it is executable. A link is `link:TARGET`."""
    return f"sha256:{hashlib.sha256(json.dumps(sorted(files.items())).encode()).hexdigest()}"
