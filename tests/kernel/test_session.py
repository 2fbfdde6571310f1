import json
import os
import resource
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pi_host.kernel.history import History
from pi_host.kernel.session import Session
from pi_sdk import PiError, text_of
from tests.support.agent import lines, session_file, wait_for
from tests.support.model import call

HEADER = {"type": "session", "version": 3, "id": "s", "timestamp": "2025-01-01T00:00:00.000Z", "cwd": "/"}


def said(text, **links):
    return {"type": "message", **links, "message": {"role": "user", "content": text, "timestamp": 1}}


def chain(*texts):
    return [said(text, id=text, parentId=parent) for text, parent in zip(texts, [None, *texts], strict=False)]


def saved(path, *rows, end="\n"):
    path.write_bytes(
        "".join((row if isinstance(row, str) else json.dumps(row)) + end for row in rows).encode()
    )
    return path


def texts(session):
    return [text_of(message["content"]) for message in History(session).messages]


def test_sessions_are_kept_where_pi_keeps_them_and_continued(pi, model):
    pi("-p", "one")
    path = session_file(pi)
    assert path.parent.name == f"-{str(pi.cwd).replace('/', '-')}--"
    assert path.stat().st_mode & 0o777 == 0o600
    pi("-c", "-p", "two")
    pi("--session", lines(path.read_text())[0]["id"][:13], "-p", "three")
    pi("--no-session", "-c", "-p", "unsaved")
    assert model.sent("user") == ["one", "two", "three", "unsaved"]
    assert "unsaved" not in session_file(pi).read_text()


def test_unknown_entries_and_fields_survive(pi, model):
    strange = {"type": "hologram", "id": "h", "parentId": "a", "depth": [1]}
    path = saved(pi.cwd / "s.jsonl", HEADER | {"cwd": str(pi.cwd), "x": 1}, chain("a")[0] | {"y": 2}, strange)
    before = path.read_text()
    pi("--session", path, "-p", "b")
    pi("--fork", path, "-p", "c")
    assert path.read_text().startswith(before)
    assert lines(session_file(pi).read_text())[1:3] == lines(before)[1:]
    assert model.sent("user") == ["a", "b", "c"]


def test_a_cut_last_line_costs_only_itself_however_often_it_is_resumed(pi, model):
    pi("-p", "one")
    path = session_file(pi)
    path.write_bytes(path.read_bytes()[:-20])
    assert "damaged" in pi("-c", "-p", "two").stderr
    pi("-c", "-p", "three")
    assert model.sent("user") == ["one", "two", "three"]
    assert model.sent("assistant") == ["done"]


@pytest.mark.parametrize(
    "junk", ["\0\0\0", '{"type":"message","id":"b","parentId":"a","mess', "[]", '{"type":"message","id":"b"}']
)
def test_a_damaged_middle_line_costs_only_itself(tmp_path, junk):
    a, _, c = chain("a", "b", "c")
    session = Session.open(saved(tmp_path / "s.jsonl", HEADER, a, junk, c))
    assert texts(session) == ["a", "c"]
    assert session.warnings == [f"{tmp_path}/s.jsonl:3: this line is damaged, and was left out"]


def test_a_bom_crlf_and_empty_lines_change_nothing(tmp_path):
    session = Session.open(
        saved(tmp_path / "s.jsonl", "\ufeff" + json.dumps(HEADER), "", *chain("a", "b"), "", end="\r\n")
    )
    assert (texts(session), session.warnings) == (["a", "b"], [])


def test_half_a_surrogate_pair_is_read_and_written(tmp_path):
    session = Session.open(path := saved(tmp_path / "s.jsonl", HEADER, said("\ud83d", id="a", parentId=None)))
    session.append("message", message=said("\ude00")["message"])
    assert texts(Session.open(path, write=False)) == ["\ud83d", "\ude00"]


@pytest.mark.parametrize("first", ["hello", json.dumps(HEADER | {"version": 4}), "{}"])
def test_a_file_that_is_no_session_is_refused_and_left_alone(tmp_path, first):
    with pytest.raises(PiError, match="not the header of a session"):
        Session.open(path := saved(tmp_path / "s.jsonl", first))
    assert path.read_text() == first + "\n"


def test_versions_1_and_2_open_with_nothing_dropped(tmp_path):
    hook = {
        "type": "message",
        "extra": 1,
        "message": {"role": "hookMessage", "customType": "x", "content": "c"},
    }
    cut = {"type": "compaction", "summary": "s", "firstKeptEntryIndex": 2}
    old = {key: value for key, value in HEADER.items() if key != "version"}
    path = saved(tmp_path / "1.jsonl", old, said("a"), said("b"), "not json", cut, hook)
    before = path.read_text()
    roles = ["compactionSummary", "user", "custom"]
    assert [m["role"] for m in History(Session.open(path, write=False)).messages] == roles
    assert path.read_text() == before
    assert [m["role"] for m in History(Session.open(path)).messages] == roles
    assert "not json" in path.read_text() and '"extra":1' in path.read_text()

    two = Session.open(
        saved(tmp_path / "2.jsonl", HEADER | {"version": 2}, hook | {"id": "h", "parentId": None})
    )
    assert (two.header["version"], two.leaf.id, two.leaf.kind) == (3, "h", "message/custom")


def test_a_second_writer_is_told_who_holds_the_session_and_can_fork(pi, model):
    model.script = [[gate := threading.Event(), "first"]]
    with pi.start("-p", "one") as holder:
        wait_for(lambda: model.requests)
        refused = pi("-c", "-p", "two", code=1).stderr
        path = session_file(pi)
        assert f"process {holder.pid}" in refused and f"pi --fork {path}" in refused
        pi("--fork", path, "-p", "two")
        gate.set()
    assert '"two"' not in path.read_text()


def test_a_full_disk_stops_the_run_before_the_next_effect(pi, model):
    pi("-p", "one")
    path = session_file(pi)
    limit = path.stat().st_size + 1000
    model.script = [["x" * 2000, call("bash", command="touch ran")]]
    process = pi.start(
        "-c", "-p", "two", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert f"cannot save to {path}: {os.strerror(27)}" in process.communicate()[1]
    assert process.returncode == 1 and not (pi.cwd / "ran").exists()
    done = pi("-c", "-p")
    assert (done.stdout, done.stderr, model.sent("user")) == ("done\n", "", ["one", "two"])


JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["a", "b", "user"]), lambda each: st.lists(each, max_size=2)
)
KINDS = st.sampled_from(
    ["message", "compaction", "context_edit", "custom_message", "branch_summary", "label"]
)
FIELDS = ("id", "parentId", "message", "targetId", "replacement", "firstKeptEntryId", "summary", "timestamp")
ENTRIES = st.fixed_dictionaries({"type": KINDS}, optional=dict.fromkeys(FIELDS, JSON)).map(json.dumps)


@given(st.lists(ENTRIES | st.text(max_size=20), max_size=8))
def test_any_lines_after_the_header_open(tmp_path_factory, rows):
    session = Session.open(saved(tmp_path_factory.mktemp("s") / "s.jsonl", HEADER, *rows), write=False)
    assert len(History(session).messages) <= len(rows)
