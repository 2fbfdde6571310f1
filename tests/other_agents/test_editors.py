import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pi_host.packages.other_agents.editors.document import Document
from pi_sdk import PiError
from pi_sdk.files import comments_in

ENTRY = {"command": "pi-host", "args": ["mcp", "serve", "new"]}
JSON = [
    '{"mcp": {"mine": {"command": "x"}}}',
    '{\n\t"mcp": {\n\t\t"mine": 1 // why\n\t}\n}\n',
    '// top\n{\n  "mcp": {\n    "mine": 1, /* a, b */\n    // last\n  },\n}\n// end',
    '{\n    "url": "http://x//y", "text": "}\\"/*"\n}',
    '{ "a": 1,\n  "b": "é" }\n',
    '{\n  "mcp": {\n    // none yet\n  }\n}\n',
    '{\n  "mcp": {}\n}\n',
    '{"a": 1 /* one */}',
    "{}",
]
TOML = [
    'model = "x"  # why\n',
    'model = "x"',
    "# only a comment\n",
    '[mcp.mine]\ncommand = "x"\n\n# about the next\n[other]\na = 1\n# last\n\n\n',
    'mcp.mine.command = "x"\n',
    '[mcp]\nmine = {command = "x"}\n',
    '[mcp.a]\nx = 1\n[other]\ny = """\n[mcp.new]\n"""\n[mcp.b]\nx = 2\n',
]


def edited(path, change):
    document = Document(path, {})
    change(document)
    path.write_bytes(document.data)
    return Document(path, {})


def add(document):
    document.add(["mcp", "new"], ENTRY, as_item=False)


@pytest.mark.parametrize(
    "saved",
    [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: f"\ufeff\ufeff{text}"],
    ids=["LF", "Windows", "two BOMs"],
)
@pytest.mark.parametrize(("name", "text"), [*(("a.json", t) for t in JSON), *(("a.toml", t) for t in TOML)])
def test_deleting_what_was_added_gives_the_same_bytes(tmp_path, name, text, saved):
    path = tmp_path / name
    path.write_bytes(original := saved(text).encode())
    had_table = "mcp" in Document(path, {}).values

    def delete(document):
        document.delete(["mcp"], "new")
        if not had_table and "mcp" in document.values:
            document.delete([], "mcp")

    assert edited(path, add).values["mcp"]["new"] == ENTRY
    if b"\r\n" in original:
        assert b"\n" not in path.read_bytes().replace(b"\r\n", b"")
    edited(path, delete)
    assert path.read_bytes() == original


def test_comments_that_were_written_in_and_after_our_table_outlast_it(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text('a = 1\n\n[mcp.new]\n# inside\ncommand = "x"\n\n# about mine\n[mine]\nb = 2\n')
    edited(path, lambda document: document.delete(["mcp"], "new"))
    assert path.read_text() == "a = 1\n# inside\n\n# about mine\n[mine]\nb = 2\n"


def test_an_inline_table_of_servers_takes_one_more(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text('mcp = {mine = {command = "x"}}  # why\n')
    assert edited(path, add).values == {"mcp": {"mine": {"command": "x"}, "new": ENTRY}}
    edited(path, lambda document: document.delete(["mcp"], "new"))
    assert tomllib.loads(path.read_text()) == {"mcp": {"mine": {"command": "x"}}}
    assert "# why" in path.read_text()


def test_a_key_that_is_there_twice_is_refused_and_not_half_deleted(tmp_path):
    (tmp_path / "a.json").write_text('{"mcp": {"new": 1, "new": 2}}')
    with pytest.raises(PiError, match="a key twice"):
        Document(tmp_path / "a.json", {}).delete(["mcp"], "new")


GAPS = st.sampled_from(["", " ", "\n", "\n  ", ' // a, "b" ]\n', "/* }, */", "\r\n\t", "\n// own line\n"])
VALUES = st.sampled_from(["1", '"//,}"', "[1, /* in */ 2]", '{"x": null // in\n}', "{}"])


@st.composite
def containers(draw):
    """A list or an object, with any spacing and comments, and how many members it has."""
    is_list, values = draw(st.booleans()), draw(st.lists(VALUES, max_size=4))
    members = [
        draw(GAPS) + ("" if is_list else f'"k{n}"{draw(GAPS)}:{draw(GAPS)}') + value + draw(GAPS)
        for n, value in enumerate(values)
    ]
    inside = ",".join(members) + draw(st.sampled_from(["", ","] if members else [""])) + draw(GAPS)
    return f'{{"top": {"[" if is_list else "{"}{inside}{"]" if is_list else "}"}}}', is_list, len(values)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(containers(), st.integers(0, 4))
def test_any_edit_of_any_json_changes_one_value_and_keeps_every_comment(
    tmp_path_factory, container, position
):
    text, is_list, count = container
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_bytes(text.encode())
    document = Document(path, {})
    expected = json.loads(json.dumps(document.values["top"]))
    document.add(["top"] if is_list else ["top", f"k{count}"], ENTRY, as_item=is_list)
    expected = [*expected, ENTRY] if is_list else expected | {f"k{count}": ENTRY}
    key = min(position, count) if is_list else f"k{min(position, count)}"
    document.delete(["top"], key)
    del expected[key]
    assert document.values == {"top": expected}
    assert comments_in(document.data.decode()) == comments_in(text)
