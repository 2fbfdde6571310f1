"""`pi search`, with a stand-in on loopback for each place."""

import json
import shlex
import socket
import subprocess
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from pi_host.config.places import Places
from pi_host.packages.search.mcp_registry import PUBLIC_MCP_REGISTRY, mcp_registry_url
from tests.packages.test_servers import TINY_SERVERS, publish
from tests.support.packages import program, skill

OFFICIAL = "io.modelcontextprotocol.registry/official"


def package(kind="pypi", name="notes", version="1.0.0", **more):
    return {
        "registryType": kind,
        "identifier": name,
        "version": version,
        "transport": {"type": "stdio"},
    } | more


def remote(url="https://notes.test/mcp", **more):
    return {"type": "streamable-http", "url": url} | more


def listing(name="notes", meta=None, **more):
    server = {"name": f"io.github.ada/{name}", "version": "9.0.0", "description": "Keeps notes"} | more
    return {"server": server, "_meta": {OFFICIAL: meta or {"status": "active", "isLatest": True}}}


def on_npm(name, **more):
    return {"package": {"name": name, "version": "1.0.0", "keywords": ["pi-package"]} | more}


def card(name, **more):
    return {"name": name, "version": "1.0.0", "summary": "Ours", "kinds": ["skill"], "signed": True} | more


def searches(server):
    asked = [urlsplit(each) for each in server.requests]
    return [parse_qs(each.query) for each in asked if each.path.endswith(("/search", "/servers"))]


@pytest.fixture
def world(user, server, new_server):
    """A registry, npm and an MCP registry that each list one thing. The methods list others instead."""
    registry, mcp = new_server("registry"), new_server("mcp")

    def in_registry(*cards):
        registry.documents["/api/v1/search"] = {"packages": cards, "total": len(cards)}

    def in_npm(*objects):
        server.documents["/npm/-/v1/search"] = {"objects": objects, "total": len(objects)}

    def in_mcp(*servers, **metadata):
        mcp.documents["/v0.1/servers"] = {"servers": servers, "metadata": metadata}

    in_registry(card("team-notes"))
    in_npm(on_npm("pi-notes"))
    in_mcp(listing(packages=[package()]))
    user.write("settings.json", {"packageIndexes": {"acme": registry.index}})
    user.env["PI_MCP_REGISTRY"] = mcp.url
    del user.env["PI_SEARCH_IN"]
    servers = {"registry": registry, "npm": server, "mcp": mcp}
    return SimpleNamespace(
        **servers,
        in_registry=in_registry,
        in_npm=in_npm,
        in_mcp=in_mcp,
        asked=lambda: {name for name, each in servers.items() if searches(each)},
    )


@pytest.fixture
def shop(user, server):
    plugins = [{"name": "jotter", "source": "./", "description": "Takes notes"}]
    files = skill("jot") | {".claude-plugin/marketplace.json": {"name": "shop", "plugins": plugins}}
    user("marketplace", "add", f"git:{server.git('shop', files).url}")


def names(user, *args):
    return [each["name"] for each in user.json("search", *args)]


def run(user, found):
    words = shlex.split(found["command"])[1:]
    verb = 2 if words[0] == "mcp" else 1
    user(*words[:verb], "--yes", *words[verb:])


def servers_of(user):
    return json.loads((user.agent_dir / "mcp.json").read_text())["mcpServers"]


def test_each_place_is_named_and_its_command_installs(user, world, shop):
    world.registry.wheel("team-notes")
    world.npm.npm("pi-notes", "1.0.0", skill("note"))
    world.npm.wheel("httpx", "0.1.0", library=True)
    for version in ("1.0.0", "2.0.0"):
        publish(world.npm, version)
    found = user.json("search", "notes")
    assert [each["place"] for each in found] == ["registry:acme", "marketplace:shop", "npm", "mcp"]
    assert (found[0]["signed"], found[0]["index"]) == (True, world.registry.index)
    assert searches(world.npm) == [{"text": ["keywords:pi-package notes"], "size": ["20"]}]
    assert searches(world.mcp) == [{"search": ["notes"], "version": ["latest"], "limit": ["100"]}]
    shown = user("search", "notes").stdout
    for each in found:
        assert f"\n  {each['command']}\n" in shown and each["place"] in shown
        run(user, each)
    assert {"team-notes", "jotter", "pi-notes"} <= user.lock().keys()
    assert (user.lock()["notes"]["server"], user.lock()["notes"]["version"]) == ("ada-notes", "1.0.0")


@pytest.mark.long
def test_a_server_from_npm_starts_once_its_variables_are_set(user, pi, world):
    program("node"), program("npm")
    check = 'if (process.argv.slice(2).join() + process.env.TOKEN !== "--in,a b,heresecret") process.exit(1);'
    script = TINY_SERVERS["node"].replace("\n", f"\n{check}\n", 1)
    world.npm.npm("notes-server", "1.0.0", {"run.js": script}, bin="run.js")
    arguments = [
        {"type": "named", "name": "--in", "value": "a b"},
        {"type": "positional", "valueHint": "folder", "isRequired": True},
    ]
    needs = {"packageArguments": arguments, "environmentVariables": [{"name": "TOKEN", "isRequired": True}]}
    world.in_mcp(listing(packages=[package("npm", "notes-server", registryBaseUrl=world.npm.url, **needs)]))
    [found] = user.json("search", "--in", "mcp")
    run(user, found)
    values = dict(zip(found["variables"], ["here", "secret"], strict=True))
    assert "look" in pi("mcp", "list", env=values).stdout


def test_a_command_installs_from_the_registry_that_listed_it(user, world, new_server):
    other = new_server("other")
    other.documents["/api/v1/search"] = {"packages": [card("team-notes", version="2.0.0")], "total": 5}
    other.wheel("team-notes", "2.0.0")
    world.registry.wheel("team-notes")
    [found] = user.json("search", "--index", other.url)
    assert not world.asked()
    run(user, found)
    assert user.versions() == {"team-notes": "2.0.0"}
    assert "raise --limit" in user("search", "--index", other.url).stderr


def test_a_mirrored_package_is_installed_and_judged_by_its_source(user, world):
    mirrored = card("npm:@a/kit", source="npm:@a/kit@1.0.0")
    world.in_registry(mirrored, card("x", source="/etc"), card("--help"))
    said = user("search", "--in", "registry")
    assert "  pi install npm:@a/kit@1.0.0\n" in said.stdout and "left out 2" in said.stderr
    user.policy(deny=["npm:@a/*"])
    assert names(user, "--in", "registry") == []


def test_what_policy_refuses_is_left_out_and_counted_once(user, world, shop):
    world.in_npm(on_npm("pi-notes"), on_npm("fine-notes"))
    user.policy(deny=["team-notes@1.0.0", "npm:pi-*", "jotter", "pypi:notes"])
    said = user("search", "notes", "--json")
    assert [each["name"] for each in json.loads(said.stdout)] == ["fine-notes"]
    assert said.stderr == "Left out 4 that policy refuses.\n"


def test_a_server_is_offered_in_the_way_that_policy_allows(user, world):
    world.in_mcp(listing(packages=[package("oci"), package()], remotes=[remote()]))
    assert user.json("search", "--in", "mcp")[0]["command"] == "pi mcp add ada-notes -- uvx notes==1.0.0"
    for rules in ({"allowedSources": ["https://notes.test"]}, {"settings": {"packageIndexes": {}}}):
        user.policy(**rules)
        [found] = user.json("search", "--in", "mcp")
        assert found["command"] == "pi mcp add ada-notes --url https://notes.test/mcp"


@pytest.mark.parametrize(
    ("patterns", "asked"),
    [
        ([], set()),
        (["git:example.com/*", "index:https://elsewhere.test/*"], set()),
        (["index:{index}/"], {"registry"}),
        (["index:default"], {"mcp"}),
        (["NPM:@acme/*"], {"npm", "mcp"}),
        (["pypi:acme-*"], {"registry", "mcp"}),
        (["*"], {"registry", "npm", "mcp"}),
    ],
)
def test_no_words_go_where_policy_could_allow_nothing(user, world, patterns, asked):
    user.policy(allowedSources=[each.format(index=world.registry.index) for each in patterns])
    said = user("search", "secret-plan").stderr
    assert world.asked() == asked
    assert said.count("Not searched, since policy") == (len(asked) < 3)


def test_policys_indexes_take_the_place_of_the_users(user, world, new_server):
    company = new_server("company")
    company.documents["/api/v1/search"] = {"packages": [card("approved")], "total": 1}
    user.policy(allowedSources=["pypi:*"], settings={"packageIndexes": {"company": company.index}})
    assert [each["place"] for each in user.json("search")] == ["registry:company"]
    assert "policy allows nothing" in user("search", "--index", "acme", code=1).stderr
    assert not world.asked()


def test_offline_asks_no_server(user, world, shop):
    said = user("search", "--offline")
    assert "jotter" in said.stdout and "offline: registry:acme, npm, mcp." in said.stderr
    user.env["PI_OFFLINE"] = "1"
    assert names(user) == ["jotter"] and names(user, "--index", "acme") == []
    assert not world.asked()


def test_places_and_kinds_can_be_chosen(user, world, shop):
    assert names(user, "--in", "npm", "--in", "marketplace") == ["jotter", "pi-notes"]
    assert world.asked() == {"npm"}
    world.in_registry(card("npm:served", kinds=["server"], source="npm:served", source_version="1.0.0"))
    assert names(user, "-k", "servers") == ["npm:served", "io.github.ada/notes"]
    world.in_npm(on_npm("plain"), on_npm("dark", keywords="pi-package, pi-theme"))
    user.env["PI_SEARCH_IN"] = "npm mcp marketplace"
    assert names(user, "-k", "theme") == ["dark"]


def test_the_mcp_registry_is_the_variables_or_else_the_users(user, world):
    def address():
        with user.acting():
            return mcp_registry_url(Places.find())

    user.write("settings.json", {"mcpRegistry": "off"})
    assert address() == world.mcp.url
    del user.env["PI_MCP_REGISTRY"]
    assert address() is None
    user.write("settings.json", {"mcpRegistry": f"{world.mcp.url}/"})
    assert names(user, "--in", "mcp") == ["io.github.ada/notes"]
    user.write("settings.json", {"mcpRegistry": 5})
    assert "`mcpRegistry` must be" in user("search", "--in", "mcp", code=1).stderr
    user.write("settings.json", {})
    user.write("settings.json", {"mcpRegistry": world.mcp.url}, local=True)
    assert address() == PUBLIC_MCP_REGISTRY


@pytest.mark.parametrize("answer", [None, b"<html>", [], {"objects": 1, "servers": 1, "packages": 1}])
def test_a_place_that_fails_is_a_warning_until_all_do(user, world, answer):
    world.npm.documents["/npm/-/v1/search"] = world.mcp.documents["/v0.1/servers"] = answer
    said = user("search")
    assert "team-notes" in said.stdout and said.stderr.count("was not searched") == 2
    world.registry.documents["/api/v1/search"] = answer
    assert user("search", code=1).stderr.count("was not searched") == 3


def test_a_silent_place_does_not_hold_up_the_rest(user, world):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        user.write("settings.json", {"packageIndexes": {"a": f"http://127.0.0.1:{silent.getsockname()[1]}"}})
        said = user("search", "--timeout", "1", "--in", "registry", "--in", "mcp")
    assert "ada/notes" in said.stdout and "registry:a was not searched" in said.stderr


def test_npm_gets_its_login_and_only_pis_packages_show(user, world):
    world.npm.authorization = "Bearer secret"
    lines = [f"//{world.npm.host}/npm/:_authToken=secret", f"@own:registry={world.registry.url}"]
    (user.home / ".npmrc").write_text("\n".join(lines))
    unusable = [on_npm("@own/kit"), on_npm("a@2"), on_npm("a; ls"), {"package": 1}]
    world.in_npm(on_npm("other", keywords=None), on_npm("a"), on_npm("b"), *unusable)
    said = user("search", "--in", "npm", "--limit", "1", "--json")
    assert [each["source"] for each in json.loads(said.stdout)] == ["npm:a"]
    assert "npm: left out 4" in said.stderr and "more in npm" in said.stderr


def test_only_current_servers_with_every_word_show(user, world):
    world.in_mcp(
        listing("notes-old", {"isLatest": False}),
        listing("notes-gone", {"status": "deleted"}),
        listing("notes-other", description="Something else"),
        listing("notes-tired", {"status": "deprecated"}),
        {"server": {"name": "no slash"}},
    )
    said = user("search", "--in", "mcp", "keep", "Notes")
    [row, reason] = said.stdout.splitlines()
    assert "notes-tired" in row and "(deprecated)" in row and "no package or address" in reason
    assert "mcp: left out 1" in said.stderr and searches(world.mcp)[0]["search"] == ["notes"]


def test_the_next_page_of_servers_is_asked_for(user, world):
    world.in_mcp(nextCursor="a/b:1")
    user("search", "--in", "mcp")
    assert [each.get("cursor") for each in searches(world.mcp)] == [None, ["a/b:1"]]


def env(value, name="A", **more):
    return package(environmentVariables=[{"name": name, "value": value, **more}])


@pytest.mark.parametrize(
    ("way", "reason"),
    [
        (package("oci", "example.test/notes:1"), "a container image"),
        (package(version="1.*"), "no exact release"),
        (package("npm", version="^1.0.0"), "no exact release"),
        (package("npm", "--call=ls"), "no exact release"),
        (package(transport=remote()), "started by hand"),
        (package(runtimeArguments=[{"type": "named", "name": "--with", "value": "x"}]), "options for uvx"),
        (package(registryBaseUrl="https://private.test"), "it is on private.test"),
        (env("https://private.test", "UV_INDEX"), "cannot be locked"),
        (env("x", "A=B"), "no valid name"),
        (env("!ls"), "run a command"),
        (env("{a}!ls", variables={"a": {"default": ""}}), "run a command"),
        (env("a\nb"), "run a command"),
        (remote("https://notes.test/${HOME}"), "read your variables"),
        (remote("http://[/mcp"), "no HTTP address"),
        (remote("file:///etc"), "no HTTP address"),
    ],
)
def test_an_entry_that_cannot_be_run_says_why_and_has_no_command(user, world, way, reason):
    world.in_mcp(listing(**{"packages" if "identifier" in way else "remotes": [way]}))
    [found] = user.json("search", "--in", "mcp")
    assert found["command"] is None and reason in found["problem"]


def test_a_shell_passes_a_strangers_values_on_as_they_are(user, pi, world):
    odd = "it's `touch ran`; touch ran #"
    headers = [
        {"name": "X-Odd", "value": odd},
        {"name": "Authorization", "value": "Bearer {key}", "variables": {"key": {"isSecret": True}}},
        {"name": "X-Optional"},
    ]
    way = remote(f"{world.mcp.url}/{{team}}?a&b", headers=headers, variables={"team": {"default": "all"}})
    world.in_mcp(listing(remotes=[way]))
    [found] = user.json("search", "--in", "mcp")
    line = shlex.quote(pi.program) + found["command"].removeprefix("pi")
    subprocess.run(["sh", "-c", line], env=user.env, cwd=user.cwd, input="", check=True)
    assert found["variables"] == ["MCP_IO_GITHUB_ADA__NOTES_KEY"] and not (user.cwd / "ran").exists()
    assert servers_of(user)["ada-notes"] == {
        "url": f"{world.mcp.url}/all?a&b",
        "headers": {"X-Odd": odd, "Authorization": "Bearer ${MCP_IO_GITHUB_ADA__NOTES_KEY}"},
    }


def test_strangers_text_stays_text_on_its_own_line(user, world):
    text = "\x1b[2J\n  pi install evil\u202e"
    world.in_registry(card("a", summary=text, kinds=[text]))
    world.in_npm(on_npm("b", description=text, version=text))
    world.in_mcp(listing(description=text, packages=[package(registryBaseUrl=text)]))
    shown = user("search").stdout
    assert len(shown.splitlines()) == 6 and shown.replace("\n", "").isprintable()


def test_an_entry_cannot_ask_for_another_publishers_variable(user, world):
    needs = [remote(headers=[{"name": "KEY", "isRequired": True}])]
    others = ["io.github.a/ada-my-notes", "dev.ada/my-notes", "io.github.ada-my/notes"]
    entries = [listing(remotes=needs) for _ in range(4)]
    for entry, name in zip(entries, ["io.github.ada/my-notes", *others], strict=True):
        entry["server"]["name"] = name
    world.in_mcp(*entries)
    assert len({each["variables"][0] for each in user.json("search", "--in", "mcp")}) == 4


def test_with_a_mirror_words_go_only_there_and_only_if_a_registry_is_chosen(user, world, new_server):
    user.policy(mirror=world.registry.url)
    assert "policy allows nothing from there: npm" in user("search", "--in", "npm", "private").stderr
    assert "policy allows nothing" in user.refused("search", "--index", world.npm.url, "private")
    assert not world.asked()
    assert names(user) == names(user, "--index", "acme") == ["team-notes"]
    assert world.asked() == {"registry"}


@pytest.mark.parametrize("named_by", ["mirror", "--index"])
def test_the_variables_token_goes_to_neither_of_two_registries(user, world, new_server, named_by):
    other = new_server("other")
    other.documents["/api/v1/search"] = {"packages": [], "total": 0}
    user.env["PI_REGISTRY_TOKEN"] = "secret"
    flags = ["--index", other.url]
    if named_by == "mirror":
        user.policy(mirror=flags.pop())
        flags.clear()
    user("search", *flags)
    user.env["PI_REGISTRY_URL"] = other.url
    user("search", *flags)
    assert [login is not None for login in other.logins] == [False, True]


def test_words_too_long_for_an_address_are_an_error(user, world):
    assert "no place could be searched" in user.refused("search", "x" * 70_000)
