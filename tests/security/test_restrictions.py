"""Losing trust, or a package, takes abilities away and never a restriction."""

import shutil

import pytest

from pi_host.security.trust.restrictions import record_path, tightened
from pi_sdk import PiError
from tests.support.agent import outcome, write
from tests.support.packages import folder, overwrite

GUARD = "from pi_sdk import hookimpl\n@hookimpl\ndef pi_tool_call(event): return {'block': True}\n"
STRICT = {"toolPolicy": [{"tool": "bash", "action": "deny"}], "budget": {"turns": 7}}
LAPSES = {
    "a prompt is edited": lambda user: user.write("prompts/a.md", "Changed", True),
    "the settings are emptied": lambda user: user.write("settings.json", {}, True),
    "the folder is deleted": lambda user: shutil.rmtree(user.cwd / ".pi"),
    "trust is revoked": lambda user: user("trust", "--revoke"),
}


@pytest.mark.parametrize("lapse", LAPSES)
async def test_a_projects_restrictions_outlast_its_trust_until_it_is_trusted_without_them(
    user, open_agent, model, lapse, capsys
):
    folder(user.cwd / ".pi", {"settings.json": STRICT, "prompts/a.md": "Hello"})
    user("trust")
    LAPSES[lapse](user)
    for approve in (None, False):
        failed, text = await outcome(await open_agent(approve=approve), model, "bash", command="touch ran")
        assert failed and "as it was trusted" in text
    assert "restrictions still hold: toolPolicy, budget" in capsys.readouterr().err
    user.write("settings.json", {}, True)
    user("trust")
    assert not (await outcome(await open_agent(), model, "bash", command="true"))[0]


async def test_so_do_the_sandbox_and_the_policy_of_one_trusted_by_an_earlier_release(
    user, open_agent, server
):
    server.wheel("lint")
    user.install("lint")
    folder(user.cwd / ".pi", {"settings.json": {"sandbox": {"enabled": True, "backend": "none-such"}}})
    user.policy(True, deny=["lint"])
    user("trust")
    record_path(user.places, "project").unlink()
    user.write("prompts/a.md", "New", True)
    with pytest.raises(PiError, match="none-such is not installed"):
        await open_agent()
    user.write("settings.json", {}, True)
    assert "lint" not in (await open_agent()).toolbox.active


def test_only_what_tightens_is_kept():
    own = {"sandbox": {"allowHosts": ["a", "b"]}, "budget": {"cost": 1}}
    kept = {
        "sandbox": {"enabled": True, "allowHosts": ["b", "c"], "paths": ["/"]},
        "budget": {"cost": 9, "turns": 2},
        "defaultTools": ["read", "grep", "ls", "find"],
    }
    assert tightened(own, kept) == {
        "sandbox": {"enabled": True, "allowHosts": ["b"]},
        "budget": {"cost": 1, "turns": 2},
        "defaultTools": ["-bash", "-edit", "-write"],
    }
    assert tightened({"sandbox": {"enabled": True}}, {"sandbox": {"enabled": False}})["sandbox"]["enabled"]


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("is_package", [False, True])
async def test_a_run_that_nobody_watches_stops_when_trust_takes_a_guard_away(
    user, open_agent, server, has_run, is_package
):
    if is_package:
        server.npm("guard", "1.0.0", {"extensions/a.py": GUARD})
        user.install("-l", "npm:guard")
    else:
        user.write("extensions/a.py", GUARD, True)
    user("trust")
    if has_run:
        await open_agent()
    user.write("prompts/a.md", "New", True)
    with pytest.raises(PiError, match=r"(?s)guard .* no longer trusted.*pi trust.*--no-approve"):
        await open_agent()
    await open_agent(approve=False)
    user("trust")
    await open_agent()


async def test_or_when_a_guard_breaks_but_not_when_it_is_removed(user, open_agent, server):
    server.npm("guard", "1.0.0", {"extensions/a.py": GUARD})
    user.install("npm:guard")
    loose = user.write("extensions/a.py", GUARD)
    await open_agent()
    loose.write_text("def (")
    overwrite(user.loaded()["guard"].root / "extensions/a.py", "")
    for _ in range(2):
        with pytest.raises(PiError, match=r"a\.py, guard was in force"):
            await open_agent()
    await open_agent(no_extensions=True)
    loose.unlink()
    user("remove", "guard")
    await open_agent()


@pytest.mark.parametrize("source", ["kit/extensions/a.py", "kit"])
async def test_or_when_one_that_is_given_for_this_run_does_not_load(pi, open_agent, source):
    file = write(pi.cwd / "kit/extensions/a.py", "import missing")
    await open_agent(extensions=[str(pi.cwd / source)])
    file.write_text(f"import missing\n{GUARD}")
    with pytest.raises(PiError, match="leave out its -e"):
        await open_agent(extensions=[str(pi.cwd / source)], no_extensions=True)


def test_the_command_exits_1_before_the_model_is_asked(user, pi, model):
    user.write("extensions/a.py", GUARD, True)
    user("trust")
    user.write("prompts/a.md", "New", True)
    assert "added .pi/prompts/a.md" in pi("-p", "go", code=1).stderr
    assert not model.requests
