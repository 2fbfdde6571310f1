import tarfile

import pytest

from pi_common import archives
from pi_sdk import PiError
from tests.support.packages import tarred, zipped


@pytest.fixture
def unpack(tmp_path):
    def unpack(data, is_wheel=False):
        (tmp_path / "archive").write_bytes(data)
        try:
            archives.unpack(tmp_path / "archive", tmp_path / "out", is_wheel=is_wheel)
        finally:
            assert {path.name for path in tmp_path.iterdir()} == {"archive", "out"}
        return tmp_path / "out"

    return unpack


def link(target):
    return tarfile.SYMTYPE, target


@pytest.mark.parametrize("pack", [tarred, zipped])
@pytest.mark.parametrize(
    "name", ["../x", "p/../../x", "TMP/x", "C:/x", "p\\..\\x", "p/.git/config", "a/" * 99]
)
def test_a_path_that_leaves_the_folder_is_refused(unpack, tmp_path, pack, name):
    with pytest.raises(PiError, match="unsafe path"):
        unpack(pack({name.replace("TMP", str(tmp_path)): "x"}), pack is zipped)


@pytest.mark.parametrize(
    "files",
    [
        {"p/a": link(".."), "p/a/x": "through"},
        {"p/a": link(".."), "p/a/x": link("y")},
        {"p/a": (tarfile.LNKTYPE, "../archive")},
        {"p/a": (tarfile.FIFOTYPE, "")},
    ],
)
def test_writing_through_a_link_or_a_special_file_is_refused(unpack, files):
    with pytest.raises(PiError):
        unpack(tarred(files))


@pytest.mark.parametrize(
    "files", [{"p/b": link("../archive")}, {"p/b": link("/")}, {"p/a": link("."), "p/b": link("a/..")}]
)
def test_a_link_that_leads_out_is_left_out(unpack, files):
    assert not (unpack(tarred(files)) / "b").is_symlink()


def test_a_link_inside_the_package_is_kept(unpack):
    assert (unpack(tarred({"p/a/x": "text", "p/b/y": link("../a/x")})) / "b/y").read_text() == "text"


@pytest.mark.parametrize("pack", [tarred, zipped])
@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 3), ("MAX_UNPACKED_BYTES", 39)])
def test_an_archive_past_a_limit_is_refused(unpack, monkeypatch, pack, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(PiError, match="limit"):
        unpack(pack({f"p/{n}": "x" * 10 for n in range(4)}), pack is zipped)


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_an_archive_cut_short_is_called_damaged(unpack, pack):
    with pytest.raises(PiError, match="damaged"):
        unpack(pack({"p/a": "text"})[:40], pack is zipped)


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_a_lost_or_changed_byte_is_never_taken_for_a_failure_of_the_disk(tmp_path, pack):
    whole, refused = pack({"p/a": "text " * 9}), 0
    for place, byte in enumerate(whole):
        for number, other in enumerate((b"", bytes([byte ^ 255]))):
            (tmp_path / "archive").write_bytes(whole[:place] + other + whole[place + 1 :])
            try:
                archives.unpack(tmp_path / "archive", tmp_path / f"{place}-{number}", is_wheel=pack is zipped)
            except PiError:
                refused += 1
    assert refused > len(whole) // 2
