"""The append-only record of installs, consents, trust decisions and denials."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_host.config.places import Places

_RECENT_BYTES = 1 << 20


def log_path(places: Places) -> Path:
    """Return the path of the log."""
    return places.agent_dir / "audit.jsonl"


def record(places: Places, event: str, **details: Any) -> None:
    """Add one event to the log."""
    record_all(places, [{"event": event, **details}])


def record_all(places: Places, events: Sequence[Mapping[str, Any]]) -> None:
    """Add a line for each. It is a single appending write, so lines from several processes never mix."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    lines = "".join(json.dumps({"time": now, **event}, default=str) + "\n" for event in events).encode()
    places.agent_dir.mkdir(parents=True, exist_ok=True)
    with open(os.open(log_path(places), os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "ab", 0) as file:
        end = file.seek(0, os.SEEK_END)
        was_cut_short = end > 0 and os.pread(file.fileno(), 1, end - 1) != b"\n"
        file.write(b"\n" + lines if was_cut_short else lines)


def denials_of(places: Places, package: str) -> list[str]:
    """List in words what the end of the log says that a package was denied, the latest last."""
    try:
        with open(log_path(places), "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _RECENT_BYTES))
            lines = [line for line in file if b'"denied"' in line]
    except OSError:
        return []
    found = {}
    for line in lines:
        with suppress(ValueError, LookupError, TypeError):
            event = json.loads(line)
            if event["package"] == package:
                found[f"{event['permission']} {event['wanted']}"] = event["time"][:10]
    return [f"{what} ({day})" for what, day in found.items()]
