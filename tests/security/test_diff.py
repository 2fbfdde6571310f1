"""What `pi diff` compares with what."""

import pytest

from tests.packages.test_servers import SCRIPT, configure, publish, uvx
from tests.support.packages import bundle, skill, wheel_file


def compared(user, *words):
    return {each["name"]: tuple(each["version"].values()) for each in user.json("diff", *words)}


@pytest.mark.parametrize("kind", ["npm", "member", "git", "server"])
def test_a_name_means_what_is_locked_and_never_a_python_namesake(user, server, kind):
    server.wheel("tool", "2.0.0")
    repo = server.git("tool", skill("a", "One."), "1.0.0").commit(skill("a", "Two."), "2.0.0")
    for version, text in [("1.0.0", "One."), ("2.0.0", "Two.")]:
        server.npm("tool", version, skill("a", text) | {"run": SCRIPT}, bin={"tool": "run"})
    server.npm("team", "1.0.0", bundle("npm:tool@1.0.0"))
    if kind == "server":
        configure(user, True, files={"command": "npx", "args": ["-y", "tool@1.0.0"]})
    sources = {"npm": "npm:tool@1.0.0", "member": "npm:team", "git": repo.at("1.0.0"), "server": "mcp:files"}
    user.install("-l", sources[kind])
    for who in (user, user.colleague()):
        before = who.snapshot()
        shown = who("diff", "tool@2.0.0", "--patch").stdout
        assert "-One.\n" in shown and "+Two.\n" in shown and "nothing →" not in shown
        assert who.snapshot() == before


def test_a_name_that_is_ambiguous_or_local_is_not_guessed_at(user, server):
    server.wheel("tool"), server.wheel("tool", "2.0.0"), server.npm("tool", "1.0.0", skill("a"))
    user.install("tool@1.0.0", "npm:tool", wheel_file(user.cwd, "mine"))
    assert "npm:tool@2.0.0 or pypi:tool@2.0.0" in user.refused("diff", "tool@2.0.0")
    assert compared(user, "pypi:tool@2.0.0") == {"tool": ("1.0.0", "2.0.0")}
    assert "comes from this machine" in user.refused("diff", "mine@2.0.0")
    assert "no lock holds an MCP server" in user.refused("diff", "mcp:absent@2.0.0")


def test_a_fresh_clone_compares_with_its_lock(user, server):
    server.wheel("words", library=True), server.wheel("kit", requires=["words"])
    server.npm("same", "1.0.0", skill("a"))
    user.install("-l", "kit@^1", "npm:same@^1")
    assert compared(user.colleague("early"), "-l") == {}
    server.wheel("kit", "1.1.0")
    found = user.colleague().json("diff", "-l", "--patch")
    assert [tuple(each["version"].values()) for each in found] == [("1.0.0", "1.1.0"), ("1.0.0", None)]
    assert found == user.json("diff", "-l", "--patch")
    del server.documents["/files/kit-1.0.0-py3-none-any.whl"]
    assert "kit 1.0.0 could not be read" in user.colleague("late")("diff", "-l").stderr


def test_a_server_is_compared_with_another_version_by_any_of_its_names(user, server):
    server.wheel("words", library=True)
    publish(server, "1.0.0", "words"), publish(server, "2.0.0", "words")
    file = configure(user, mine=uvx("notes==1.0.0"))
    user.install()
    written = file.read_text()
    for name in ("mcp:mine", "mine", "notes"):
        assert compared(user, f"{name}@2.0.0") == {"notes": ("1.0.0", "2.0.0")}
    assert file.read_text() == written


def test_a_release_that_policy_refuses_is_shown_when_it_is_named(user, server):
    server.npm("kit", "1.0.0", skill("a"))
    user("approve", "npm:kit@1.0.0", "--key", key := user.key())
    user.policy(requireSignature=True, signers=[{"packages": "*", "key": f"{key}.pub"}])
    user.install("npm:kit@^1")
    server.npm("kit", "1.1.0", skill("b"))
    assert "held back kit 1.1.0" in user("diff").stderr
    for name in ("kit", "kit@1.1.0"):
        done = user("diff", name)
        assert "added: skills/b/SKILL.md" in done.stdout and "requireSignature" in done.stderr


@pytest.mark.parametrize("where", ["the other scope", "a scoped name", "only the settings"])
def test_a_python_namesake_is_not_taken_for_what_is_held_out_of_sight(user, server, where):
    name = "@acme/tool" if where == "a scoped name" else "tool"
    server.wheel("tool", "2.0.0")
    server.npm(name, "1.0.0", skill("a")), server.npm(name, "2.0.0", skill("b"))
    if where == "only the settings":
        user.write("settings.json", {"packages": ["npm:tool@1.0.0"]})
    else:
        user.install(f"npm:{name}@1.0.0")
    flags = ["-l"] if where == "the other scope" else []
    assert f"Write npm:{name}@2.0.0 or pypi:tool@2.0.0" in user.refused("diff", *flags, "tool@2.0.0")
    assert compared(user, *flags, f"npm:{name}@2.0.0")[name][1] == "2.0.0"
    assert compared(user, *flags, "pypi:tool@2.0.0") == {"tool": (None, "2.0.0")}
