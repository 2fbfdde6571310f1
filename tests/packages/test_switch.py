"""Coming from Pi, and going on using Pi in the same home."""

import json
import os

import pytest

from pi_host.agent.view import View
from pi_host.agent.workspace.loaded import Workspace
from tests.packages.test_package_settings import in_terminal
from tests.support.agent import write
from tests.support.packages import Repository, extension, folder, skill, wheel_file


def as_pi_has(user, name, version, local=False, files=None):
    manifest = {"package.json": {"name": name, "version": version}}
    return folder(user.scope(local) / "npm/node_modules" / name, manifest | (files or {}))


@pytest.fixture
def start(user):
    """Starts a workspace as in a terminal, and gives the questions, the remarks and what loads."""

    async def start(*answers):
        asked, said, view = [], [], View()
        view.ask_trust = lambda question: True
        view.ask_install = lambda question: asked.append(question) or answers[len(asked) - 1]
        view.inform = said.append
        with user.acting():
            await (workspace := await Workspace.load({}, view)).close()
        loaded = {each.name: each.version for each in workspace.sources.packages}
        return asked, "\n".join([*said, *workspace.warnings]), loaded

    return start


async def test_one_question_installs_both_scopes_at_the_versions_that_pi_has(user, server, start):
    for name in ("one", "two", "ours"):
        for version in ("1.0.0", "2.0.0"):
            server.npm(name, version, skill(name))
    as_pi_has(user, "one", "1.0.0"), as_pi_has(user, "ours", "1.0.0", local=True)
    user.write("settings.json", {"packages": ["npm:one", "npm:gone", "npm:two"]})
    user.write("settings.json", {"packages": ["npm:ours"]}, local=True)
    [question], said, loaded = await start(True)
    assert "npm:one (Pi has 1.0.0)" in question and "npm:ours (Pi has 1.0.0)" in question
    assert loaded == {"one": "1.0.0", "two": "2.0.0", "ours": "1.0.0"}
    assert "npm:gone: " in said and said.count("The releases that Pi has installed are kept") == 1
    assert user.settings()["packages"] == ["npm:one", "npm:gone", "npm:two"]
    assert (await start(True))[0] == []

    user("remove", "npm:gone")
    assert await start(True) == ([], "", loaded)
    user("update", "--yes")
    assert user.versions()["one"] == "2.0.0"


async def test_a_no_fetches_nothing_and_is_remembered_until_another_package_is_listed(user, server, start):
    user.write("settings.json", {"packages": ["npm:one", "npm:two"]})
    asked, said, _ = await start(False)
    assert len(asked) == 1 and not server.requests
    assert said.startswith("2 packages were not loaded (npm:one, npm:two)") and "\n" not in said
    assert (await start(False))[0] == []
    user.write("settings.json", {"packages": ["npm:one", "npm:two", "npm:three"]})
    assert len((await start(False))[0]) == 1


async def test_the_question_names_a_folder_that_its_yes_would_let_run(user, server, start):
    server.npm("one", "1.0.0", skill("one"))
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "true"}]}]}}
    files = {".claude-plugin/plugin.json": {"name": "plug"}, "hooks/hooks.json": hooks}
    plugin = str(folder(user.home / "plug", files))
    user.write("settings.json", {"packages": [plugin]})
    assert (await start())[0] == []
    user.write("settings.json", {"packages": [plugin, "npm:one"]})
    [question], _, loaded = await start(True)
    assert plugin in question and sorted(loaded) == ["one", "plug"]


@pytest.mark.parametrize("answer", [False, True])
async def test_a_yes_to_new_packages_is_no_yes_to_more_access_for_another(user, server, start, answer):
    server.npm("one", "1.0.0", skill("one"))
    kit = folder(user.home / "kit", {"__init__.py": extension("kit"), "pi.toml": "[permissions]\n"})
    user.install(kit)
    (kit / "pi.toml").write_text("[permissions]\nprocess = true\n")
    user.write("settings.json", {"packages": [*user.settings()["packages"], "npm:one"]})
    (first, second), _, loaded = await start(True, answer)
    assert "kit" not in first.partition("\n")[2] and "kit" in second and "process" in second
    assert sorted(loaded) == (["kit", "one"] if answer else [])


def test_a_branch_is_locked_at_the_commit_of_pis_clone(user, server):
    repository = server.git("kit", skill("old"))
    had = repository.head
    repository.git("clone", "--quiet", ".", user.agent_dir / "git/127.0.0.1/git/kit")
    repository.commit(skill("new"))
    user.write("settings.json", {"packages": [f"git:{repository.url}"]})
    user.install()
    assert (user.lock()["kit"]["commit"], user.lock()["kit"]["follows"]) == (had, "branch")
    user("update", "--yes")
    assert user.lock()["kit"]["commit"] == repository.head


@pytest.mark.parametrize("entry, rules", [("npm:kit@^2", {}), ("npm:kit", {"deny": ["kit@1.0.0"]})])
def test_a_release_of_pis_that_cannot_be_kept_is_named(user, server, entry, rules):
    server.npm("kit", "1.0.0", skill("kit")), server.npm("kit", "2.0.0", skill("kit"))
    as_pi_has(user, "kit", "1.0.0"), user.policy(**rules)
    user.write("settings.json", {"packages": [entry]})
    assert "kit is locked at 2.0.0, and Pi has 1.0.0" in user.install().stderr


def test_what_a_package_wrote_in_pis_folder_comes_along_and_code_does_not(user, server):
    files = {"extensions/kit.py": extension("kit"), "defaults.json": "{}"}
    server.npm("kit", "1.0.0", files)
    more = {"config.json": '{"deny": ["rm"]}', "extensions/more.py": "", "defaults.json": "[]"}
    as_pi_has(user, "kit", "1.0.0", files=files | more)
    user.write("settings.json", {"packages": ["npm:kit"]})
    said = user.install().stderr
    assert "copied config.json" in said and "defaults.json" in said
    root = user.loaded()["kit"].root
    assert (root / "config.json").read_text() == '{"deny": ["rm"]}'
    assert (root / "defaults.json").read_text() == "{}" and not (root / "extensions/more.py").exists()
    user("verify")


def test_new_entries_that_fail_cost_only_themselves(user, server):
    server.npm("kit", "1.0.0", skill("kit")), server.npm("denied", "1.0.0", skill("denied"))
    server.npm("empty", "1.0.0", {})
    bad = ["npm:gone", "npm:empty", "npm:denied", "./nowhere", "git:", f"git:{server.url}/git/none"]
    user.policy(deny=["denied"])
    user.write("settings.json", {"packages": [*bad, "npm:kit"]})
    for _ in range(2):
        said = user("install", "--yes", code=1).stderr.partition("could not be installed")[2]
        assert all(spec.removeprefix("./") in said for spec in bad)
        assert list(user.lock()) == ["kit"] and list(user.loaded("not loaded")) == ["kit"]


@pytest.mark.parametrize(
    "edited", ["npm:kit@9.0.0", {"source": "npm:kit@1.0.0", "permissions": {"netwrk": []}}]
)
def test_a_slip_in_an_installed_entry_takes_nothing_from_the_lock(user, server, edited):
    server.npm("kit", "1.0.0", skill("kit")), server.npm("other", "1.0.0", skill("other"))
    user.install("npm:kit")
    user.write("settings.json", {"packages": [edited, "npm:other"]})
    user.refused("install", "--yes")


@pytest.fixture
def every_kind(user, server, tmp_path):
    """A source of each kind, and of each shape that Pi treats differently."""
    python = {"__init__.py": extension("in_folder")}
    declared = {"tool.py": extension("declared"), "package.json": {"pi": {"extensions": ["tool.py"]}}}
    market = {"name": "m", "plugins": [{"name": "listed", "source": "./listed"}]}
    files = {f"{name}/{path}": text for name in ("part", "listed") for path, text in skill(name).items()}
    remote = server.git("many", files | {".claude-plugin/marketplace.json": market})
    near = Repository(tmp_path / "near", f"file://{tmp_path}/near").commit({"__init__.py": extension("near")})
    near.git("clone", "--quiet", "--bare", ".", tmp_path / "bare.git")
    server.wheel("indexed"), server.npm("from-npm", "1.0.0", skill("from-npm"))
    plugin = {".claude-plugin/plugin.json": {"name": "plugin"}, "commands/go.md": "Go.", "index.js": ""}
    server.npm("in-python", "1.0.0", {"kit.py": extension("in_python")}, pi={"extensions": ["kit.py"]})
    return [
        "indexed",
        "npm:from-npm",
        "npm:in-python",
        "example:todo",
        server.git("whole", {"__init__.py": extension("whole")}).at("v1"),
        f"{remote.at('v1')}#subdirectory=part",
        f"git:{remote.url}#plugin=listed",
        near.url,
        f"file://{tmp_path}/bare.git",
        str(wheel_file(tmp_path, "wheeled")),
        str(write(tmp_path / "single.py", extension("single"))),
        str(folder(tmp_path / "python", python)),
        str(folder(tmp_path / "declared", declared)),
        str(folder(tmp_path / "plugin", plugin)),
        str(folder(tmp_path / "bare-skill", {"SKILL.md": "---\nname: bare-skill\ndescription: d\n---\n"})),
        str(folder(tmp_path / "usual", skill("usual"))),
    ]


@pytest.mark.long
@pytest.mark.parametrize("local", [False, True])
def test_pi_starts_in_silence_beside_every_kind_of_source(user, peer, model, every_kind, local):
    user.install(*["-l"] * local, *every_kind)
    assert len(user.loaded()) == len(every_kind)
    peer.env |= user.env | {"PATH": peer.env["PATH"]}
    del peer.env["PI_OFFLINE"]  # so that it tries to install what it takes for a source
    peer.env |= {"PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}
    model.script = ["Hello."]
    done = peer("-p", "--approve", "hi")
    assert "error" not in done.stderr.lower() and "fail" not in done.stderr.lower()
    assert "usual" in json.dumps(model.requests[-1])


def test_entries_of_an_earlier_release_are_respelt_with_the_lock_unchanged(pi, user, model, every_kind):
    sources = [each for each in every_kind if each != "npm:in-python"]  # which only an install reads
    user.install("--full-access", *sources)
    spelt, lock, loaded = user.settings()["packages"], user.lock_text(), list(user.loaded())
    plain = [(each["source"] if isinstance(each, dict) else each).removeprefix("pi-host:") for each in spelt]
    assert plain != spelt and plain[-1] == spelt[-1]
    for mend in (user.install, lambda: pi("-p", "hi")):
        user.write("settings.json", user.settings() | {"packages": plain})
        assert list(user.loaded()) == loaded and "Pi cannot start with" in user("doctor", code=None).stdout
        model.script = ["Hello."]
        mend()
        assert (user.settings()["packages"], user.lock_text(), list(user.loaded())) == (spelt, lock, loaded)
    user("remove", "single", "wheeled")
    user("rollback", "--yes")
    assert user.settings()["packages"] == spelt


def test_trust_covers_a_file_that_is_hidden_from_pi(user):
    file = write(user.cwd / "tool.py", extension("tool"))
    user.install("-l", "./tool.py"), user("trust")
    assert user.settings(local=True)["packages"] == ["pi-host:../tool.py"]
    file.write_text(extension("other"))
    assert "tool.py" in user("trust", "--status", code=None).stdout


def test_a_source_that_is_typed_with_the_prefix_keeps_it(user, server):
    server.npm("kit", "1.0.0", skill("kit"))
    for spec in ("pi-host:npm:kit", "pi-host:npm:kit", "npm:kit"):
        user.install("--confine", spec)
        assert user.settings()["packages"] == [{"source": "pi-host:npm:kit@1.0.0", "permissions": {}}]


def test_an_example_is_locked_by_its_name_alone(user):
    user.install("-l", "example:subagent")
    assert user.settings(local=True)["packages"] == ["example:subagent"]
    assert os.sep not in user.lock_text(local=True)
    colleague = user.colleague()
    colleague.install("--frozen")
    assert colleague.loaded()["subagent"].run == "isolated"
    assert "It has bedrock" in user.refused("install", "example:../docs")
    user("remove", "-l", "subagent")


def test_the_first_plugin_with_agents_brings_an_offer_of_the_subagent_package(pi, user, server):
    def plugin(name):
        agent = "---\nname: helper\ndescription: Helps\n---\nHelp."
        return server.git(name, {".claude-plugin/plugin.json": {"name": name}, "agents/helper.md": agent})

    first = plugin("first").at("v1")
    in_terminal(pi, ["install", first], ("Install? [y/N]", "y\n"), ("Install? [y/N]", "n\n"))
    in_terminal(pi, ["install", plugin("second").at("v1")], ("Install?", "y\n"))
    assert sorted(user.loaded()) == ["first", "second"]
    user("remove", "first", "second")
    in_terminal(pi, ["install", first], ("Install?", "y\n"), ("which the subagent package runs", "y\n"))
    assert sorted(user.loaded()) == ["first", "subagent"]


def test_a_healthy_start_says_a_thing_once_and_the_doctor_says_it_again(pi, user, server, model):
    server.npm("kit", "1.0.0", {f"extensions/{name}.py": extension(name) for name in ("read", "ls")})
    user.install("npm:kit")
    model.script = ["Hello.", "Hello."]
    [said] = pi("-p", "hi").stderr.splitlines()
    assert "of kit hide those of builtin:tools" in said and "'read'" in said and "'ls'" in said
    assert pi("-p", "hi").stderr == ""
    assert said.removeprefix("warning: ") in pi("doctor", code=None).stdout


def test_a_signature_by_an_unknown_key_is_in_the_consent_and_is_no_warning(user, server):
    key = user.key()
    server.sign(server.wheel("kit"), lambda data: user.sign(data, key))
    said = user.install("kit").stderr
    assert "unverified: it is signed with a key that is not known here" in said and "warning" not in said
