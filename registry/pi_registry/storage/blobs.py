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
    """Every failure is an OSError."""

    def put(self, sha256: str, content: IO[bytes]) -> None:
        """Whole and durable on return; never visible in part."""

    def open(self, sha256: str) -> IO[bytes]: ...

    def ping(self) -> None: ...


def open_blobs(place: str) -> Blobs:
    return Bucket(place) if place.lower().startswith("s3://") else Folder(Path(place))


def chunks(content: IO[bytes]) -> Iterator[bytes]:
    with closing(content):
        while chunk := content.read(CHUNK_BYTES):
            yield chunk


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.mkdir(parents=True, exist_ok=True)

    def put(self, sha256: str, content: IO[bytes]) -> None:
        with tempfile.TemporaryDirectory(dir=self._path, prefix=".upload-") as drafts:
            with open(draft := Path(drafts, sha256), "wb") as file:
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
        return (self._path / sha256).open("rb")

    def ping(self) -> None:
        self._path.stat()


class Bucket:
    """`s3://BUCKET/PREFIX`. The endpoint and keys are boto3's: AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID..."""

    def __init__(self, url: str) -> None:
        import boto3  # type: ignore[import-untyped]

        self._client = boto3.client("s3")
        self._bucket, self._prefix = urlsplit(url).netloc, f"{urlsplit(url).path.rstrip('/')}/".lstrip("/")

    def put(self, sha256: str, content: IO[bytes]) -> None:
        with self._errors():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + sha256, Body=content)

    def open(self, sha256: str) -> IO[bytes]:
        with self._errors():
            body: IO[bytes] = self._client.get_object(Bucket=self._bucket, Key=self._prefix + sha256)["Body"]
            return body

    def ping(self) -> None:
        with self._errors():
            self._client.head_bucket(Bucket=self._bucket)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise OSError(f"s3://{self._bucket}: {error}") from None
