import base64
import io
import os

import pytest
from PIL import Image

from tests.support.agent import write


@pytest.mark.parametrize("text", ["", "one", "one\n", "one\r\ntwo\r\n", "\n\n", "é\n😀"])
async def test_what_is_written_is_read_back(use, text):
    await use("write", path="new/folder/a.txt", content=text)
    assert await use("read", path="new/folder/a.txt") == text


async def test_read_pages_through_a_long_file(use, pi):
    write(pi.cwd / "long", "".join(f"{n}\n" for n in range(1, 2501)))
    assert (await use("read", path="long")).endswith(
        "2000\n\n[Lines 1-2000 of 2500. Use offset=2001 for more.]"
    )
    assert await use("read", path="long", offset=2499) == "2499\n2500\n"
    assert (await use("read", path="@long", offset=5, limit=2)).startswith("5\n6\n\n[Lines 5-6 of 2500.")
    assert "the file has 2500 lines" in await use("read", path="long", offset=2501)


async def test_read_stops_at_50_kb(use, pi):
    write(pi.cwd / "wide", ("x" * 1023 + "\n") * 100 + "y" * 200_000 + "\nlast")
    assert "[Lines 1-50 of 102." in await use("read", path="wide")
    assert "Line 101 is over 50 KB" in await use("read", path="wide", offset=101)
    assert await use("read", path="wide", offset=102) == "last"
    assert "not a regular file" in await use("read", path="/dev/zero")


@pytest.mark.parametrize(
    ("kind", "size", "sent"),
    [
        ("JPEG", (8, 8), ("JPEG", (8, 8))),
        ("BMP", (8, 8), ("PNG", (8, 8))),
        ("PNG", (4000, 100), ("PNG", (2000, 50))),
    ],
)
async def test_read_gives_images_in_a_form_that_models_take(use, pi, kind, size, sent):
    Image.new("RGB", size).save(pi.cwd / "picture", kind)
    await use("read", path="picture")
    image = Image.open(io.BytesIO(base64.b64decode(use.result["content"][1]["data"])))
    assert (image.format, image.size) == sent
    assert use.result["content"][1]["mimeType"] == f"image/{sent[0].lower()}"


async def test_edit_keeps_the_bom_line_ends_and_stray_bytes(use, pi):
    (path := pi.cwd / "a").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n\xe9\nlast\n")
    edits = [{"oldText": "last", "newText": "x\ny"}, {"oldText": "one\ntwo", "newText": "1\n2\n3"}]
    await use("edit", path="a", edits=edits)
    assert path.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n3\r\n\xe9\nx\ny\n"
    assert "-4 last\n+5 x\n+6 y" in use.result["details"]["diff"]


@pytest.mark.parametrize(
    ("olds", "why"),
    [
        (["aa"], "more than once"),
        (["b", "z"], "not in the file"),
        (["a b", "b c"], "overlap"),
        ([""], "empty"),
    ],
)
async def test_edit_refuses_what_is_ambiguous_and_changes_nothing(use, pi, olds, why):
    path = write(pi.cwd / "a", "aaa b c")
    assert why in await use("edit", path="a", edits=[{"oldText": old, "newText": "!"} for old in olds])
    assert path.read_text() == "aaa b c"


@pytest.fixture
def tree(pi):
    files = {
        ".gitignore": "build/\n*.log",
        "src/.gitignore": "!keep.log",
        ".git/config": "needle",
        "build/a.py": "needle",
    }
    files |= {
        "src/a.py": "before\nNeedle(\nafter",
        "src/keep.log": "needle",
        "src/drop.log": "needle",
        "B.bin": "needle\0",
    }
    for name, text in files.items():
        write(pi.cwd / name, text)


async def test_grep_skips_what_git_ignores(use, tree):
    assert await use("grep", pattern="ne+dle") == "src/keep.log:1: needle"
    assert await use("grep", pattern="needle", path="src") == "keep.log:1: needle"
    found = await use("grep", pattern="needle(", literal=True, ignoreCase=True, glob="*.{py,ts}", context=1)
    assert found == "src/a.py-1- before\nsrc/a.py:2: Needle(\nsrc/a.py-3- after"
    assert "There are more" in await use("grep", pattern="e", path="src/a.py", limit=2)
    assert "Not a valid regular expression" in await use("grep", pattern="(")


@pytest.mark.parametrize(
    "pattern", [r"\Aa", r"\Ga", r"(?-m)^a", r"a(?!\s*b)", r"a\s*+$", r"(?>a\s*)$", r"a\s*(*PRUNE)$"]
)
async def test_a_line_matches_whatever_the_lines_and_files_beside_it(use, pi, pattern):
    write(pi.cwd / "one", "x\na  \nb\n")
    write(pi.cwd / "two", "x\n")
    assert (await use("grep", pattern=pattern)).rstrip() == "one:2: a"


async def test_find_and_ls(use, tree):
    assert await use("find", pattern="*.py") == "src/a.py"
    assert await use("find", pattern="src/**/*.log") == "src/keep.log"
    assert await use("find", pattern="src") == "src/"
    assert await use("find", pattern="*.rs") == "No files found"
    assert await use("ls") == ".git/\n.gitignore\nB.bin\nbuild/\nsrc/"
    assert "[1 of 5 entries." in await use("ls", limit=1)


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("grep", {"pattern": r"before\nNeedle"}, "one line at a time"),
        ("grep", {"pattern": "needle", "path": "B.bin"}, "B.bin (not UTF-8 text)"),
        ("grep", {"pattern": "needle", "glob": "build/*.py"}, "Only paths that git ignores"),
        ("grep", {"pattern": "needle", "path": "nowhere"}, "no such folder"),
        ("grep", {"pattern": "needle", "path": "src", "glob": "src/*.py"}, "Nothing was searched"),
        ("grep", {"pattern": "needle", "glob": "*.py,*.ts"}, "Nothing was searched"),
        ("find", {"pattern": "../*.py"}, "names nothing in"),
        ("find", {"pattern": "drop.log"}, "Only paths that git ignores"),
    ],
)
async def test_a_search_that_could_not_search_is_an_error(use, tree, tool, arguments, said):
    assert said in await use(tool, **arguments) and use.result["isError"]


async def test_a_search_honours_what_it_can(use, tree, pi, monkeypatch):
    assert await use("grep", pattern="needle", path="build") == "a.py:1: needle"
    assert await use("grep", pattern=r"\Aafter[^\n]*") == "src/a.py:3: after"
    assert await use("grep", pattern=r"\<after\>[^\<]*") == "src/a.py:3: after"
    assert await use("grep", pattern=r"\<fter", glob="src/*.py") == "No matches found"
    assert await use("find", pattern=f"{pi.cwd}/src/*.py") == "src/a.py"
    monkeypatch.setattr("pi_host.builtin.tools.search.MAX_SEARCHED_BYTES", 15)
    monkeypatch.setattr("pi_host.builtin.tools.search.SMALL_BYTES", 10)
    assert await use("grep", pattern="needle", path="src") == (
        "keep.log:1: needle\n\n[Not searched: a.py (over 0 MiB)]"
    )


async def test_small_files_are_searched_together_and_match_as_if_alone(use, pi):
    for number in range(300):
        write(pi.cwd / f"f{number:03}", "filler\n" * 100 + f"end{number}")
    write(pi.cwd / "large", "filler\n" * 20_000 + "end7\n")
    os.mkfifo(pi.cwd / "pipe")
    (pi.cwd / "zero").symlink_to("/dev/zero")
    found = "f007:101: end7\nf299:101: end299\nlarge:20001: end7"
    assert await use("grep", pattern="^end(7|299)$") == found
    assert await use("grep", pattern=r"end1\s+filler") == "No matches found"


async def test_write_replaces_no_file_whose_name_is_visibly_another_and_makes_none_of_a_folder(use, pi):
    write(pi.cwd / "x2.txt", "kept")
    await use("write", path="x\u00b2.txt", content="new")
    assert [(pi.cwd / name).read_text() for name in ("x2.txt", "x\u00b2.txt")] == ["kept", "new"]
    assert "names a folder" in await use("write", path="notes/", content="")
    assert not (pi.cwd / "notes").exists()


async def test_a_name_that_begins_with_an_at_sign_is_written_as_it_is(pi, use):
    await use("write", path="types/a.ts", content="plain")
    await use("write", path="@types/a.ts", content="scoped")
    assert [(pi.cwd / name / "a.ts").read_text() for name in ("types", "@types")] == ["plain", "scoped"]
    assert await use("read", path="@types/a.ts") == "scoped"
