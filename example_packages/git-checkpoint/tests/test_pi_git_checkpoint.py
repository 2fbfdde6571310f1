import runpy
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pi_sdk import PiError

Store = runpy.run_path(str(Path(__file__).parents[1] / "src/pi_git_checkpoint/store.py"))["Store"]


@pytest.fixture
def work(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "work"], check=True)
    return tmp_path / "work"


@pytest.fixture
def store(work, tmp_path):
    return Store(work, tmp_path / "data")


def put(path, data=b"mine"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)


def test_bytes_modes_and_links_come_back_exactly_and_ignored_files_stay(work, store):
    put(work / ".gitattributes", b"* text=auto eol=lf\n")
    put(work / ".git/info/exclude", b"local\n")
    put(odd := work / "-é x\n.txt", b"a\r\nb\n")
    odd.chmod(0o755)
    (work / "link").symlink_to("nowhere")
    subprocess.run(["git", "init", "-q", work / "nested"], check=True)
    before = store.snapshot()
    odd.unlink()
    (work / "link").unlink()
    put(work / "local")
    store.restore(before)
    assert odd.read_bytes() == b"a\r\nb\n" and odd.stat().st_mode & 0o100
    assert (work / "link").is_symlink() and (work / "local").exists()


@pytest.mark.parametrize(("saved", "ignored"), [("a", "a"), ("a", "a/b"), ("a/b", "a")])
def test_a_restore_never_writes_over_an_ignored_file(work, store, saved, ignored):
    put(work / saved, b"old")
    before = store.snapshot()
    (work / "a").rename(work / "moved")
    store.snapshot()
    put(work / ".gitignore", b"a\n")
    put(work / ignored)
    with pytest.raises(PiError, match="is in the way"):
        store.restore(before)
    assert (work / ignored).read_bytes() == b"mine"


def test_a_restore_never_writes_over_a_nested_repository(work, store):
    put(work / "a")
    before = store.snapshot()
    (work / "a").unlink()
    subprocess.run(["git", "init", "-q", work / "a"], check=True)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *author, "commit", "-qm.", "--allow-empty"], cwd=work / "a", check=True)
    with pytest.raises(PiError, match="is in the way"):
        store.restore(before)
    assert (work / "a/.git").is_dir()


def test_sessions_in_one_folder_take_turns(work, store):
    put(work / "a")
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(lambda _: store.snapshot(), range(6)))) == 1
