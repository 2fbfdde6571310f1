import json
import random
import re

import pytest

from pi_host.kernel import index
from pi_host.kernel.history import History
from pi_host.kernel.session import Session
from pi_host.kernel.soundness import checker, mend
from tests.kernel.test_session import HEADER, chain, said, saved, texts


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(index, "PIECE_BYTES", 300)


def full_read(path):
    """Read one line after another, and return the tree's nodes and the numbers of the damaged lines."""
    nodes, places, damaged, lost_parents = [], {}, [], []

    def add(entry_id, parent_id, kind, offset):
        nodes.append((entry_id, places.get(parent_id, -1), kind, offset))
        places[entry_id] = len(nodes) - 1

    with path.open("rb") as file:
        end = len(file.readline())
        for number, line in enumerate(file, 2):
            offset, end = end, end + len(line)
            try:
                entry = mend(json.loads(line.decode()))
            except ValueError:
                entry = None
            if checker()(entry):
                if lost_parents and entry.get("parentId") not in (None, *places):
                    add(entry["parentId"], lost_parents.pop(), "damaged", -1)
                add(entry["id"], entry.get("parentId"), index.kind_of(entry), offset)
            elif line.strip():
                damaged.append(number)
                named = re.search(r'"parentId": "([\w-]+)"', line[:200].decode("latin-1"))
                last = nodes[-1][0] if nodes else None
                lost_parents.append(named[1] if named and named[1] in places else last)
    return nodes, damaged


def grown(data, dice):
    """Append entries of many kinds, some on other branches and some with an id that is taken."""
    ids = re.findall(r'"id": "(e\d+)"', data.decode("latin-1"))
    for _ in range(dice.randint(1, 25)):
        other = dice.choice([None, *ids])
        result = {"role": "toolResult", "toolCallId": dice.choice(["c", 7]), "content": []}
        fields = dice.choice(
            [
                *[said(dice.choice(["é", "\ud83d", "words\n"]) * dice.randint(0, 80))] * 5,
                {"type": "message", "message": result},
                {"type": "compaction", "summary": "so far", "firstKeptEntryId": other},
                {"type": "label", "targetId": other or "", "label": "here"},
                {"type": "custom", "customType": dice.choice("ab"), "data": len(ids)},
                {"type": "thinking_level_change", "thinkingLevel": "low"},
            ]
        )
        parent = ids[-1] if ids and dice.random() < 0.85 else other
        ids.append(other if other and dice.random() < 0.03 else f"e{len(ids)}")
        entry = {"id": ids[-1], "parentId": parent} | fields
        data += json.dumps(entry).encode() + dice.choice([b"\n", b"\n", b"\r\n", b"\n\n"])
    return data


def changed(data, dice):
    at, junk = dice.randint(0, len(data)), dice.choice([b"\0\0\0", b'"', b"\n", b"\xff", b"7"])
    rows = data.splitlines(keepends=True)
    dice.shuffle(rows)
    overwritten = data[:at] + junk + data[at + len(junk) :]
    with_a_hole = data[:at] + data[at + dice.randint(1, 400) :]
    return dice.choice([grown(data, dice), data, data[:at], overwritten, with_a_hole, b"".join(rows)])


@pytest.mark.parametrize("seed", range(25))
def test_whatever_is_done_to_a_file_or_its_index_it_opens_as_after_a_full_read(tmp_path, seed):
    dice, path, cache = random.Random(seed), tmp_path / "s.jsonl", tmp_path / "cache"
    body = grown(grown(b"", dice), dice)
    for _ in range(12):
        path.write_bytes(json.dumps(HEADER).encode() + b"\n" + body)
        quick, unaided = Session.open(path, cache_dir=cache), Session.open(path, write=False)
        nodes, damaged = full_read(path)
        assert quick.nodes == nodes
        assert quick.warnings == [f"{path}:{n}: this line is damaged, and was left out" for n in damaged[:10]]
        assert (quick.branch(), History(quick).items) == (unaided.branch(), History(unaided).items)
        added = quick.append("label", targetId="e0")
        assert full_read(path)[0][:-1] == nodes and quick.entry(quick.leaf) == added
        quick.close()
        unaided.close()
        body = changed(body, dice)
        for file in cache.glob("*/*") if dice.random() < 0.3 else ():
            file.write_bytes(changed(file.read_bytes(), dice))


def test_a_later_resume_parses_only_what_has_changed(tmp_path, monkeypatch):
    entries, parsed, kind_of = chain(*(f"{number:03}" for number in range(100))), [], index.kind_of
    path = saved(tmp_path / "s.jsonl", HEADER, *entries[:99])
    Session.open(path, cache_dir=tmp_path).close()
    monkeypatch.setattr(index, "PIECES_FOR_A_CORE", 1000)  # a fork's calls could not be counted here
    monkeypatch.setattr(index, "kind_of", lambda entry: parsed.append(entry["id"]) or kind_of(entry))
    saved(path, HEADER, *entries)
    path.write_bytes(path.read_bytes().replace(b'"content": "050"', b'"content": "050\0'))
    session = Session.open(path, cache_dir=tmp_path)
    assert session.warnings == [f"{path}:52: this line is damaged, and was left out"]
    assert len(texts(session)) == 99 and parsed == ["048", "049", "099"]


def test_the_cache_keeps_the_newest_indexes_and_may_be_unwritable(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "MAX_CACHED_FILES", 2)
    for name in "abc":
        path = saved(tmp_path / name, HEADER | {"id": name}, *chain(*"0123456789"))
        Session.open(path, cache_dir=tmp_path).close()
    assert len(list(tmp_path.glob("sessions/*"))) == 2
    assert texts(Session.open(path, cache_dir=path)) == list("0123456789")
