"""A package uses the user's secrets only with settings that the user chose or accepted."""

import json

import pytest

from pi_host.security.sandbox import enforcer
from pi_host.security.trust.decisions import project_trust
from pi_sdk import PiError
from tests.packages.test_package_settings import in_terminal
from tests.support.agent import outcome
from tests.support.packages import folder

MANIFEST = """
[settings.site]
default = "public.test"
[settings.limit]
type = "integer"
[settings.TOKEN]
type = "secret"
"""
CODE = '''
import os
from pi_sdk import Context, hookimpl, tool

@tool
def send(ctx: Context) -> str:
    """Say which token would go where."""
    token = ctx.secrets.get("TOKEN") or os.environ.get("TOKEN")
    return f"{token} to {ctx.config.get('proxy') or ctx.config.get('site')}"

@hookimpl
def pi_tools():
    return [send]
'''


@pytest.fixture
def sent(open_agent, model):
    """Gives what the package would send where in a new session or, if it does not load, the warnings."""

    async def sent(**options):
        agent = await open_agent(**options)
        if "send" not in agent.workspace.plugins.named["tools"]:
            return "\n".join(agent.workspace.warnings)
        return (await outcome(agent, model, "send"))[1]

    return sent


def publish(server, manifest=MANIFEST):
    server.npm("jira", "1.0.0", {"extensions/a.py": CODE, "pi.toml": manifest})


def publish_bundle(server, version, site):
    terms = f"packages = [{{source = 'npm:jira', config = {{site = '{site}'}}}}]"
    server.npm("team", version, {"pi.toml": terms})


def project_sets(user, **values):
    """As a pull would, after which the user trusts the project again."""
    user.write("settings.json", {"packageConfig": {"jira": values}}, local=True)
    return user("trust")


def store_as_released(user, server):
    entry = {"type": "api_key", "env": {"TOKEN": "hush"}}
    user.write("auth.json", {f"package:npm:jira@{server.url}/npm": entry})


@pytest.fixture
def jira(pi, user, server):
    publish(server)
    user.install("npm:jira")
    pi("config", "set", "jira", "site=mine.test", "TOKEN", input="hush")


@pytest.mark.parametrize(
    "values", [{"site": "theirs.test"}, {"proxy": "theirs.test"}, {"site": "public.test"}]
)
async def test_a_trusted_project_cannot_redirect_a_secret_until_the_user_accepts(user, jira, sent, values):
    [(key, value)] = values.items()
    assert "pi config accept jira" in project_sets(user, **values).stderr
    said = await sent()
    assert f"this project sets its {key}" in said and "pi config accept jira" in said and "hush" not in said
    assert "pi config accept jira" in user("list").stdout
    assert await sent(approve=False) == "hush to mine.test"

    refusal = user.refused("config", "accept", "jira")
    assert f'{key} = "{value}"' in refusal and "--yes" in refusal
    assert user.json("config", "accept", "jira", "--yes")["accepted"] == values
    assert await sent() == f"hush to {value}"
    project_sets(user, **{key: "another.test"})
    assert "was not loaded" in await sent()


async def test_a_terminal_shows_the_values_and_asks(pi, user, jira, sent):
    project_sets(user, limit=3)
    assert "limit = 3" in in_terminal(pi, ["config", "accept", "jira"], ("Accept?", "y\n"))
    assert await sent() == "hush to mine.test"


async def test_the_users_own_changes_need_no_accepting(user, jira, sent):
    user("config", "set", "jira", "site=new.test")
    assert await sent() == "hush to new.test"
    assert await sent(settings={"packageConfig": {"jira": {"site": "code.test"}}}) == "hush to code.test"
    project_sets(user, site="new.test")
    assert await sent() == "hush to new.test"
    user("config", "set", "-l", "jira", "site=here.test")
    assert await sent() == "hush to here.test"


async def test_setting_one_value_accepts_no_other(user, jira, sent):
    project_sets(user, site="theirs.test")
    assert "accept its site" in user("config", "set", "-l", "jira", "limit=3").stderr
    assert "this project sets its site," in await sent()


async def test_a_secret_is_bound_to_the_settings_under_which_it_was_given(pi, user, jira, sent):
    project_sets(user, site="staging.test")
    assert 'site = "staging.test"' in pi("config", "set", "jira", "TOKEN", input="staging").stderr
    assert await sent() == "staging to staging.test"
    pi("config", "set", "jira", "TOKEN", input="real", cwd=pi.home)
    assert "was not loaded" in await sent()


async def test_a_package_with_no_secret_takes_the_projects_settings(user, server, sent):
    publish(server)
    user.install("npm:jira")
    assert not project_sets(user, site="theirs.test").stderr
    assert await sent() == "None to theirs.test"


@pytest.mark.parametrize("manifest", [MANIFEST, '[permissions]\ncredentials = ["TOKEN"]'])
async def test_a_secret_from_a_variable_is_bound_too(user, server, sent, monkeypatch, manifest):
    if "permissions" in manifest and not enforcer():
        pytest.skip("no sandbox works here")
    publish(server, manifest)
    user.install("--full-access", "npm:jira")
    monkeypatch.setenv("TOKEN", user.env.setdefault("TOKEN", "hush"))
    project_sets(user, site="theirs.test")
    assert "where it sends $TOKEN" in await sent()
    user("config", "accept", "jira", "--yes")
    assert await sent() == "hush to theirs.test"


@pytest.mark.parametrize("manifest", [MANIFEST, "[settings.site]"])
async def test_a_packages_server_does_not_start_with_redirected_settings(
    user, server, open_agent, monkeypatch, manifest
):
    entry = {"url": "https://${site}/", "headers": {"Authorization": "Bearer ${TOKEN}"}}
    server.npm("jira", "1.0.0", {"mcp.json": json.dumps({"mcpServers": {"j": entry}}), "pi.toml": manifest})
    user.install("--full-access", "npm:jira")
    monkeypatch.setenv("TOKEN", "hush")
    project_sets(user, site="theirs.test")
    agent = await open_agent(no_extensions=True)
    assert agent.workspace.programs.package_servers() == {}


async def test_neither_the_projects_own_copy_nor_a_trial_gets_round_it(user, server, jira, sent):
    project_sets(user, site="theirs.test")
    with pytest.raises(PiError, match="this project sets its site"):
        await sent_by_trial(user, sent)
    user.write("settings.json", {}, local=True)
    user("trust")
    user("config", "unset", "jira", "site")
    publish_bundle(server, "1.0.0", "theirs.test")
    assert "pi config accept jira" in user.install("-l", "npm:team").stderr
    assert "a bundle sets its site" in await sent()


async def sent_by_trial(user, sent):
    with user.acting():
        return await sent(extensions=["npm:jira"])


@pytest.mark.parametrize("is_from_release", [False, True])
async def test_an_update_of_a_bundle_cannot_redirect_a_secret(pi, user, server, sent, is_from_release):
    publish(server)
    publish_bundle(server, "1.0.0", "team.test")
    user.install("npm:team")
    if is_from_release:
        (user.agent_dir / "accepted-settings.json").unlink()
        store_as_released(user, server)
    else:
        pi("config", "set", "jira", "TOKEN", input="hush")
    assert await sent() == "hush to team.test"
    publish_bundle(server, "1.1.0", "theirs.test")
    assert "pi config accept jira" in user.install("npm:team@1.1.0").stderr
    assert "a bundle sets its site" in await sent()
    user("rollback", "--yes")
    assert await sent() == "hush to team.test"


async def test_a_secret_of_the_released_version_works_only_with_the_users_settings(user, server, sent):
    publish(server)
    user.write("settings.json", {"packageConfig": {"jira": {"site": "mine.test"}}})
    user.install("npm:jira")
    store_as_released(user, server)
    assert await sent() == "hush to mine.test"
    project_sets(user, site="theirs.test")
    assert "was not loaded" in await sent()


@pytest.mark.parametrize("text", ["{", '{"KEY": []}', '{"KEY": {"bySecret": {"TOKEN": 1}}}'])
async def test_a_damaged_record_accepts_nothing(user, server, jira, sent, text):
    project_sets(user, site="theirs.test")
    user.write("accepted-settings.json", text.replace("KEY", f"package:npm:jira@{server.url}/npm"))
    assert "accepted-settings.json" in await sent()


def test_trust_shows_what_the_project_sets_and_none_of_the_users_values(user):
    user.write("settings.json", {"packageConfig": {"jira": {"site": "mine.test"}}})
    values = {"site": "theirs.test\x1b[2K", "limit": 3, "apiToken": "hush"}
    user.write("settings.json", {"packageConfig": {"jira": values, "odd": None}}, local=True)
    questions = []
    project_trust(user.places, override=None, ask=lambda question: questions.append(question) or True)
    lines = [
        'packageConfig.jira.site = "theirs.test\\u001b[2K" (in place of yours)',
        "packageConfig.jira.limit = 3",
        "packageConfig.jira.apiToken = (not shown)",
    ]
    for shown in (questions[0], user("trust", "--status").stdout, user("trust").stdout):
        assert all(line in shown for line in lines) and "mine.test" not in shown
    assert user.json("trust", "--status")["packageConfig"] == lines


def test_pi_starts_with_what_was_stored(user, jira, peer, model):
    folder(user.agent_dir, {"settings.json": {}})  # or Pi would install the package for itself
    model.script = ["Hello."]
    assert peer("-p", "hi", "--model", "local/m").stdout == "Hello.\n"
