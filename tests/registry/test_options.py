"""The registry's configuration, as operators type it."""

import subprocess
import sys
from pathlib import Path

import pytest

from pi_registry.storage.blobs import open_blobs


def operator(home, *words, **variables):
    env = {"HOME": str(home)} | {f"PI_REGISTRY_{name}": value for name, value in variables.items()}
    command = [Path(sys.executable).with_name("pi-registry"), *words]
    return subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, timeout=60)


def test_variables_from_a_file_with_crlf_name_the_same_registry(tmp_path):
    operator(tmp_path, "token", "create", "jo", DATA="data")
    assert operator(tmp_path, "token", "list", DATA="data\r", DATABASE="\r").stdout.split()[1] == "jo"
    (tmp_path / "data").rename(tmp_path / "data\r")
    assert operator(tmp_path, "token", "list", DATA="data\r").stdout.split()[1] == "jo"


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"DATABASE": "postgresql://me@127.0.0.1:PORT/x"}, "--database is not a URL"),
        ({"URL": "registry.example.com"}, "--url must start with https://"),
    ],
)
def test_a_mistyped_address_is_named(tmp_path, variables, cause):
    done = operator(tmp_path, "serve", PORT="0", **variables)
    assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr


def test_a_bucket_in_capitals_is_not_taken_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pi_registry.storage.blobs.Bucket", lambda place: "a bucket")
    assert open_blobs("S3://acme/files") == "a bucket"
