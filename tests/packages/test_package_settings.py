"""The settings and secrets that a package declares."""

import json
import os
import pty
import select

import pytest

from pi_common.manifest import parse_manifest
from pi_host.security.sandbox import enforcer
from pi_sdk import PiError
from pi_sdk.testing import call
from pi_sdk.testing.agent import Agent
from tests.support.agent import outcome
from tests.support.model import call as scripted_call
from tests.support.node import fetched_libraries, script, with_node  # noqa: F401
from tests.support.packages import folder, skill

MANIFEST = """
[settings.site]
required = true
[settings.limit]
type = "integer"
default = 5
[settings.TOKEN]
type = "secret"
required = true
"""
CODE = '''
from pi_sdk import Context, hookimpl, tool

@tool
def look(ctx: Context) -> str:
    """Look."""
    return f"{ctx.config['site']} {ctx.config['limit']} {ctx.secrets['TOKEN'][::-1]} {'hush' in repr(ctx)}"

@hookimpl
def pi_tools():
    return [look]
'''


def in_terminal(pi, args, *answers):
    """Type each answer once its question shows. Returns all that was shown."""
    keyboard, terminal = pty.openpty()
    process, shown = (
        pi.start(*args, stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True),
        "",
    )
    try:
        for question, answer in answers:
            start = len(shown)
            while question not in shown[start:]:
                assert select.select([keyboard], [], [], 30)[0], shown
                shown += os.read(keyboard, 65536).decode(errors="replace")
            os.write(keyboard, answer.encode())
        assert process.wait(30) == 0, shown
        return shown + os.read(keyboard, 65536).decode(errors="replace")
    finally:
        process.kill()
        os.close(keyboard), os.close(terminal)


@pytest.mark.parametrize("permissions", ["", "[permissions]"])
async def test_a_package_gets_its_values_and_its_secret_is_in_one_file(
    pi, user, server, model, open_agent, permissions
):
    if permissions and not enforcer():
        pytest.skip("no sandbox works here")
    server.npm("jira", "1.0.0", {"extensions/a.py": CODE, "pi.toml": MANIFEST + permissions})
    assert "needs a value for site, TOKEN" in user.install("-l", "--full-access", "npm:jira").stderr
    assert "pi config set jira" in user("list").stdout
    for words, said in [
        ("TOKEN=hush", "is a secret"),
        ("limit=x", "whole number"),
        ("hush", "It has site"),
        ("site", "terminal"),
    ]:
        assert said in (refusal := user.refused("config", "set", "jira", words)) and "hush" not in refusal
    user("config", "set", "-l", "jira", "site=a.test")
    assert "look" not in (await open_agent()).workspace.plugins.named["tools"]
    assert "hush" not in pi("config", "set", "-l", "jira", "TOKEN", input="!hush$1\n").stdout
    assert await outcome(await open_agent(), model, "look") == (False, "a.test 5 1$hsuh! False")
    files = [each for top in (pi.home, pi.cwd) for each in top.rglob("*") if each.is_file()]
    [holder] = [each for each in files if b"hush$" in each.read_bytes()]
    assert holder == user.agent_dir / "auth.json" and holder.stat().st_mode & 0o777 == 0o600
    wrong = await open_agent(settings={"packageConfig": {"jira": {"limit": "hush", "TOKEN": "hush"}}})
    said = "".join(wrong.workspace.warnings)
    assert "`limit` must be a whole number; `TOKEN` is a secret" in said and "hush" not in said
    user("config", "unset", "jira", "TOKEN")
    user.env["TOKEN"] = "the user's"  # which only a package that may read that variable gets
    assert user.json("config", "get", "jira")[2]["isSet"] == (not permissions)


def test_a_problem_that_has_no_remedy_is_shown_without_one(user):
    user.install(folder(user.home / "jira", {"extensions/a.py": CODE, "pi.toml": MANIFEST}))
    (user.agent_dir / "auth.json").write_text("[]")
    shown = user("list").stdout
    assert "expected a JSON object" in shown and "None" not in shown


def test_an_install_in_a_terminal_asks_for_what_is_required(pi, user, server):
    server.npm("jira", "1.0.0", {"extensions/a.py": CODE, "pi.toml": MANIFEST})
    answers = [("Install?", "y\n"), ("site:", "a.test\n"), ("TOKEN:", "hush\n")]
    assert "hush" not in in_terminal(pi, ["install", "npm:jira"], *answers)
    assert [each.get("value", each["isSet"]) for each in user.json("config", "get", "jira")] == [
        "a.test",
        5,
        True,
    ]
    entry = f"package:npm:jira@{server.url}/npm"
    assert f"pi auth logout {entry}`" in user("remove", "jira").stderr
    pi("auth", "logout", entry)
    assert json.loads((user.agent_dir / "auth.json").read_text()) == {}


@pytest.mark.parametrize("source", ["jira", "npm:jira"])
def test_a_namesake_from_another_server_does_not_get_the_secret(pi, user, server, new_server, source):
    for each, version in [(server, "1.0.0"), (other := new_server("other"), "2.0.0")]:
        each.npm("jira", version, skill("a") | {"pi.toml": MANIFEST})
        each.wheel("jira", version, files={"pi.toml": MANIFEST})
    user.install(source)
    pi("config", "set", "jira", "TOKEN", input="hush")
    assert user.json("config", "get", "jira")[2]["isSet"]
    user.env["npm_config_registry"] = f"{other.url}/npm"
    user.install("-l", source, "--index", other.index)
    assert user.versions()["jira"] == "2.0.0" and not user.json("config", "get", "jira")[2]["isSet"]


async def test_a_packages_server_gets_its_values(user, server, pi, open_agent):
    entry = {"url": "https://${site}/${TOKEN}", "headers": {"Authorization": "Bearer ${TOKEN}"}}
    server.npm("jira", "1.0.0", {"mcp.json": json.dumps({"mcpServers": {"j": entry}}), "pi.toml": MANIFEST})
    user.install("npm:jira")
    pi("config", "set", "jira", "site=a.test", "TOKEN", input="hu$h")
    agent = await open_agent(no_extensions=True)
    expected = {"url": "https://a.test/", "headers": {"Authorization": "Bearer hu$$h"}}
    assert agent.workspace.programs.package_servers() == {"j": expected}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[settings]\na = 1", "table of its own"),
        ("[settings.a]\ntyp = 'list'", "Did you mean `type`"),
        ("[settings.a]\ntype = 'secret'\ndefault = 'x'", "a secret has no"),
        ("[settings.a]\nchoices = ['x']\ndefault = 'y'", "one of x"),
        ("[settings.a]\ntype = 'integer'\ndefault = true", "whole number"),
        ("packages = [{source = 'a', config = {at = 2020-01-01}}]", "what JSON can hold"),
        ("packages = [{source = 'a', skill = []}]", "Did you mean `skills`"),
    ],
)
def test_a_mistaken_declaration_is_refused(text, said):
    with pytest.raises(PiError, match=said):
        parse_manifest(text)


def test_an_author_tests_with_a_secret(tmp_path):
    package = folder(tmp_path / "jira", {"extensions/a.py": CODE, "pi.toml": MANIFEST})
    agent = Agent(package, tmp_path)
    agent.settings["packageConfig"], agent.secrets["TOKEN"] = {"jira": {"site": "a.test"}}, "abc"
    assert agent.run("Look.", script=[call("look"), "Done."]).results[0].text == "a.test 5 cba False"


@pytest.mark.parametrize("permissions", ["", "[permissions]"])
def test_typescript_gets_them_too(pi, user, server, model, tmp_path, with_node, permissions):  # noqa: F811
    if permissions and not enforcer():
        pytest.skip("no sandbox works here")
    body = 'tool("NAME", () => JSON.stringify([pi.getConfig(), pi.getSecrets()]));'
    for name, manifest in [("jira", MANIFEST), ("other", "")]:
        code = script(tmp_path / "a.ts", body.replace("NAME", name)).read_text()
        server.npm(name, "1.0.0", {"extensions/a.ts": code, "pi.toml": manifest + permissions})
    user.install("npm:jira", "npm:other")
    pi("config", "set", "jira", "site=a.test", "TOKEN", input="hush")
    model.script = [[scripted_call("jira"), scripted_call("other")]]
    pi("-p", "go")
    assert [*map(json.loads, model.sent("tool"))] == [
        [{"limit": 5, "site": "a.test"}, {"TOKEN": "hush"}],
        [{}, {}],
    ]


@pytest.mark.parametrize("manifest", ["", "[settings.site]"])
def test_values_under_another_spelling_of_its_name_get_a_warning(pi, user, server, model, manifest):
    server.npm("my-jira", "1.0.0", skill("jira") | {"pi.toml": manifest})
    user.write("settings.json", {"packageConfig": {"My_Jira": {"site": "a.test"}, "other": {"a": 1}}})
    user.install("npm:my-jira")
    said = pi("-p", "go").stderr
    assert "`packageConfig.My_Jira` is ignored: write the name as `my-jira`" in said
    assert "other" not in said
