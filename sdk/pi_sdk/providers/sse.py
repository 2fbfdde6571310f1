"""Server-sent events, however the network cuts them up."""

MAX_EVENT_BYTES = 64 * 1024 * 1024
STRAY_BYTES = 2000


class EventSource:
    def __init__(self) -> None:
        self.stray = b""  # what was no part of an event: some servers report errors so
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes."""
        self._size += len(chunk)
        if self._size > MAX_EVENT_BYTES:
            raise ValueError(f"an event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB")
        whole, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            self._line += chunk
            return []
        lines = b"".join((self._line, whole, newline)).splitlines()
        self._line = bytearray(rest)
        events, data = [], self._data
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif not line:
                if data:
                    events.append(b"\n".join(data).strip())
                    data.clear()
                self._size = 0
            elif not line.startswith((b"event:", b":", b"id:", b"retry:")):
                self.stray = (self.stray + line.strip())[:STRAY_BYTES]
        return events
