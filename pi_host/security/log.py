"""The append-only record of installs, consents, trust decisions and denials."""

import json
import os
import time
from pathlib import Path
from typing import Any

from pi_host.config.places import Places


def log_path(places: Places) -> Path:
    return places.agent_dir / "audit.jsonl"


def record(places: Places, event: str, **details: Any) -> None:
    """Add one line. It is a single appending write, so lines from several processes never mix."""
    entry = {"time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "event": event, **details}
    line = json.dumps(entry, default=str).encode() + b"\n"
    places.agent_dir.mkdir(parents=True, exist_ok=True)
    with open(os.open(log_path(places), os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "ab", 0) as file:
        end = file.seek(0, os.SEEK_END)
        was_cut_short = end > 0 and os.pread(file.fileno(), 1, end - 1) != b"\n"
        file.write(b"\n" * was_cut_short + line)
