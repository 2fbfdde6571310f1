"""Where published files are kept, each under its SHA-256, so that writing one can never change another."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Protocol
from urllib.parse import urlsplit

CHUNK_BYTES = 1 << 18


class Blobs(Protocol):
    """A store of files by their SHA-256. Every failure is an OSError."""

    def put(self, sha256: str, content: IO[bytes]) -> None:
        """Store a file. It is durable on return, and is never visible in part."""

    def open(self, sha256: str) -> IO[bytes]:
        """Open a file for reading. The stream may not be able to seek."""

    def ping(self) -> None:
        """Raise if the store cannot be reached."""


def open_blobs(place: str) -> Blobs:
    """Return the store at a folder's path or an `s3://` URL."""
    return Bucket(place) if place.lower().startswith("s3://") else Folder(Path(place))


def chunks(content: IO[bytes]) -> Iterator[bytes]:
    """Yield a stream's bytes piece by piece, and then close it."""
    with closing(content):
        while chunk := content.read(CHUNK_BYTES):
            yield chunk


class Folder:
    """`Blobs` in a folder on this machine."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.mkdir(parents=True, exist_ok=True)

    def put(self, sha256: str, content: IO[bytes]) -> None:
        """Write a draft, and rename it into place once it is on disk."""
        with tempfile.TemporaryDirectory(dir=self._path, prefix=".upload-") as drafts:
            draft = Path(drafts, sha256)
            with open(draft, "wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path / sha256)
        folder = os.open(self._path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def open(self, sha256: str) -> IO[bytes]:
        """Open a stored file."""
        return (self._path / sha256).open("rb")

    def ping(self) -> None:
        """Raise if the folder is gone."""
        self._path.stat()


class Bucket:
    """`Blobs` at `s3://BUCKET/PREFIX`. The endpoint and keys are boto3's, such as AWS_ENDPOINT_URL."""

    def __init__(self, url: str) -> None:
        import boto3  # type: ignore[import-untyped]

        self._client = boto3.client("s3")
        self._bucket = urlsplit(url).netloc
        self._prefix = f"{urlsplit(url).path.rstrip('/')}/".lstrip("/")

    def put(self, sha256: str, content: IO[bytes]) -> None:
        """Upload a file in one request."""
        with self._errors():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + sha256, Body=content)

    def open(self, sha256: str) -> IO[bytes]:
        """Start to download a file."""
        with self._errors():
            body: IO[bytes] = self._client.get_object(Bucket=self._bucket, Key=self._prefix + sha256)["Body"]
            return body

    def ping(self) -> None:
        """Raise if the bucket does not answer."""
        with self._errors():
            self._client.head_bucket(Bucket=self._bucket)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise OSError(f"s3://{self._bucket}: {error}") from None
