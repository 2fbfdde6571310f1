"""What earlier releases wrote for other agents is still known as ours, and what was agreed to still runs."""

import hashlib
import json

import pytest

from tests.compatibility.sample import unpack
from tests.compatibility.sample_of_other_agents import OTHER_AGENTS_SAMPLES, THEIRS
from tests.other_agents.writing import tree

EVENT = json.dumps({"tool_name": "Read", "tool_input": {"file_path": "a"}, "session_id": "1"})


@pytest.mark.parametrize("name", sorted(path.name for path in OTHER_AGENTS_SAMPLES.iterdir()))
def test_its_hooks_run_and_removing_it_leaves_only_the_users_files(name, tmp_path, pi):
    unpack(OTHER_AGENTS_SAMPLES / name, tmp_path)
    new = hashlib.sha256(f"{pi.cwd}/.pi".encode()).hexdigest()[:32]  # a project's records go by its path
    for kind in ("installed", "agreed", "other-agents"):
        [record] = (pi.agent_dir / kind).glob("?" * 32 + ".*")
        record.rename(record.with_stem(new))
    assert not json.loads(pi("trust", "--status", "--json", code=None).stdout)["trusted"]
    pi("hook", "run", "claude", "PreToolUse", "kit", "-l", input=EVENT)
    pi("remove", "-l", "kit")
    pi("remove", "own")
    assert {name: content.decode() for name, (content, *_) in tree(pi.cwd).items() if content} == THEIRS
    assert not tree(pi.home)
