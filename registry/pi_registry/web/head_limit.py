"""HTTP by the httptools parser, which sets no limit of its own on a request's head."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 1 << 20


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn's protocol, which also drops a connection whose request head is too large."""

    _unparsed = 0  # bytes since the parser last gave a whole head or a part of a body

    def data_received(self, data: bytes) -> None:
        """Parse more bytes, and drop the connection if too many have led to nothing."""
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEAD_BYTES:
            self.transport.abort()

    def on_headers_complete(self) -> None:
        """Start to count anew after a whole head."""
        self._unparsed = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        """Start to count anew after a part of a body."""
        self._unparsed = 0
        super().on_body(body)
