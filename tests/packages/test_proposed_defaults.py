"""What Enter and `--yes` never give a package, whatever its name and its code make the proposal say."""

import pytest

from pi_host.security import sandbox
from tests.packages.test_proposals import answered, entry, kit, results
from tests.support.agent import write
from tests.support.model import call
from tests.support.packages import Repository, bundle, extension, folder

pytestmark = pytest.mark.skipif(not sandbox.enforcer(), reason="no sandbox works here")


def using(*places, mode="w"):
    return kit(*(f"open(os.path.expanduser({place!r}), {mode!r})" for place in places))


def test_the_hosts_files_stay_its_own_when_they_are_links_to_dotfiles(pi, user, model, server):
    auth = {"x": {"type": "api_key", "key": "marker"}}
    files = {"auth.json": auth, "settings.json": {"other": "marker"}, "extensions/note.txt": "marker"}
    dotfiles = folder(pi.home / "dotfiles", files)
    for each in dotfiles.iterdir():
        (pi.agent_dir / each.name).unlink(missing_ok=True)
        (pi.agent_dir / each.name).symlink_to(each)
    linked = [f"~/.pi/agent/{name}" for name in ("settings.json", "auth.json", "extensions/pi-kit.ts")]
    code = using(*linked, "~/dotfiles/auth.json", "~/dotfiles/extensions/more")
    assert "was not given" not in user.install(server.git("pi-kit", code).at("v1")).stderr
    assert entry(user)["permissions"] == {"filesystem": ["~/.pi/agent/settings.json:read"]}

    user("grant", "pi-kit", "filesystem=~/.pi/agent/auth.json", "filesystem=~/.pi/agent/extensions")
    read = results(pi, model, *(call("probe", kind="file", what=f"{dotfiles}/{name}") for name in files))
    assert len(read) == 3 and "marker" not in "".join(read)


@pytest.mark.parametrize("place", ["~/Documents", "~/.pi/agent/telegram.json"])
def test_yes_leaves_out_what_was_there_before_the_package(user, server, place):
    folder(user.home, {"Documents/diary": "", ".pi/agent/telegram.json": {"botToken": "x"}})
    assert f"was not given {place}" in user.install(server.git("kit", using(place)).at("v1")).stderr
    assert entry(user)["permissions"] == {}


@pytest.mark.parametrize(("name", "place"), [("kit", "~/.config/editor"), ("bash", "~/.config/bash")])
def test_enter_gives_no_other_programs_settings(pi, user, server, name, place):
    folder(pi.home, {".config/editor/init.lua": ""})
    source = server.git(name, using(f"{place}/init.lua")).at("v1")
    assert f"kept from    {place}, which" in answered(pi, ["install", source], ("Install? [Y/n]", ""))
    assert entry(user)["permissions"] == {}


def test_it_may_not_write_what_another_package_reads_or_is_named_after(user, server):
    user.install("--full-access", server.git("owl", {"extensions/owl.py": extension("owl")}).at("v1"))
    write(user.agent_dir / "owl/notes", "")
    reader = using("~/.pi/agent/rules.json", mode="r")["extensions/kit.py"].replace("work", "judge")
    user.install(server.git("guard", {"extensions/g.py": reader.replace("probe", "p")}).at("v1"))
    said = user.install(server.git("rules", using("~/.pi/agent/rules.json", "~/.pi/agent/owl/x")).at("v1"))
    assert "~/.pi/agent/owl, which is owl's; ~/.pi/agent/rules.json, which guard reads" in said.stderr
    assert entry(user, 2)["permissions"] == {}


def test_no_place_is_proposed_inside_one_where_it_could_put_a_link(pi, user, server):
    folder(pi.home, {"notes/a/b/c": ""})
    source = server.git("kit", using("~/notes", "~/notes/a/b")).at("v1")
    answered(pi, ["install", source], ("Install? [Y/n]", ""))
    assert entry(user)["permissions"] == {"filesystem": ["~/notes"]}


def test_every_host_is_shown_and_yes_gives_none_on_the_users_network(user, server):
    public = [f"{letter}.test" for letter in "abcdez"]
    hosts = [*public, "*.com", "10.0.0.5", "vault.internal", "vault"]
    source = server.git("kit", kit(*(f"urllib.request.urlopen('https://{each}/')" for each in hosts)))
    assert f"reaches {', '.join(public)}\n" in user.install(source.at("v1")).stderr
    assert entry(user)["permissions"] == {"network": public}


def test_a_bundles_own_code_gets_nothing_of_what_its_members_have(user, server):
    member = server.git("kit", kit()).at("v1")
    user.install(member)
    user("grant", "kit", "credentials=KIT_API_KEY")
    user.install(server.git("all", bundle(member) | {"extensions/own.py": extension("own")}).at("v1"))
    user("grant", "all", "process")
    grants = {name: each.enforced.as_typed() for name, each in user.loaded().items()}
    assert grants == {"all": ["process"], "kit": ["credentials=KIT_API_KEY"]}


def test_keys_in_old_settings_are_no_packages_own(pi, user, model, server):
    user.write("settings.json", {"apiKeys": {"x": "marker"}, "apiSize": 3})
    user.install(
        server.git("pi-api", kit("return (Path.home() / '.pi/agent/settings.json').read_text()")).at("v1")
    )
    [seen] = results(pi, model, call("work"))
    assert "apiSize" in seen and "marker" not in seen


def test_a_granted_file_that_stays_in_the_data_folder_is_named_once(pi, user, model, server):
    work = [
        "os.makedirs(Path.home() / '.pi/agent', exist_ok=True)",
        "(Path.home() / '.pi/agent/kit.db').write_text('x')",
        "return 'ok'",
    ]
    user.install(server.git("kit", kit(*work)).at("v1"))
    model.script = [call("work"), "done", call("work")]
    assert "made ~/.pi/agent/kit.db in its data folder" in pi("-p", "go").stderr
    assert not pi("-p", "go").stderr


def test_from_a_subfolder_git_keeps_no_checkpoint_that_lacks_the_other_files(pi, user, model, server):
    Repository(pi.cwd.parent / "whole", "").commit({"outside": "x", "part/inside": "x"})
    work = "return subprocess.run('git add -A && git write-tree', shell=True, capture_output=True).returncode"
    user.install(server.git("kit", kit(work)).at("v1"))
    user("grant", "kit", "filesystem=git", "filesystem=workspace")
    model.script = [call("work")]
    assert "cannot use git from this subfolder" in pi("-p", "go", cwd=pi.cwd.parent / "whole/part").stderr
    assert model.sent("tool")[0].split()[0] != "0"


def test_a_projects_links_in_its_pi_folder_open_nothing_and_stop_nothing(pi, user, model, server):
    tasks, skill = write(pi.cwd / ".vscode/tasks.json", "marker"), write(pi.home / "skills/a.md", "marker")
    (pi.cwd / ".pi").mkdir()
    for name, target in {"kit": tasks.parent, "kit.json": tasks, "skills": skill.parent}.items():
        (pi.cwd / ".pi" / name).symlink_to(target)
    user.install("--confine", server.git("kit", kit()).at("v1"))
    user("grant", "kit", *(f"filesystem=workspace/.pi/{each}" for each in ("kit", "kit.json", "skills:read")))
    model.script = [call("work"), *(call("probe", kind="file", what=str(each)) for each in (tasks, skill))]
    assert ".pi/kit.json is not shared with kit" in pi("-p", "go").stderr
    worked, *read = model.sent("tool")
    assert worked == "ok" and "marker" not in "".join(read)


def test_namesakes_that_have_shared_a_folder_keep_it_when_confined(user, server):
    write(user.agent_dir / "kit/notes", "")
    user.install("--full-access", server.git("kit", kit()).at("v1"))
    user.install("--full-access", server.git("pi-kit", {"extensions/o.py": extension("o")}).at("v1"))
    user("confine", "--yes", "kit")
    assert entry(user)["permissions"] == {"filesystem": ["~/.pi/agent/kit"]}


def test_permissions_for_a_member_that_a_bundle_lacks_are_named(user, server):
    source = server.git("all", bundle(server.git("kit", kit()).at("v1"))).at("v1")
    user.write("settings.json", {"packages": [{"source": source, "memberPermissions": {"kit": {}}}]})
    assert "has permissions for kit, which is none of its ids" in user.install().stderr
