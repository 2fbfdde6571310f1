"""Installed packages as the real agent meets them."""

import os
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from pi_host.packages.sources.host import site_folders
from tests.support.model import call
from tests.support.packages import extension, folder, skill, wheel_file

PYPROJECT = '[project]\nname = "mine"\nversion = "1"\n[project.entry-points.pi_host]\nmine = "mine"\n'


def answer(pi, model, tool, *flags):
    model.script = [call(tool)]
    pi("-p", *flags, "go")
    return model.sent("tool")[-1]


def test_a_wheel_runs_with_its_library_and_running_leaves_it_intact(pi, user, server, model):
    server.wheel("words", "3.0.0", library=True)
    code = "import words\n" + extension("lint", "words.VERSION")
    server.wheel("lint", files={"__init__.py": code, **skill("tidy")}, requires=["words"])
    pi("install", "lint", "--yes")
    server.requests.clear()
    assert answer(pi, model, "lint") == "3.0.0"
    assert "About tidy" in model.sent("system")[0]
    assert server.requests == []
    user("verify")


@pytest.mark.parametrize("source", ["mine/__init__.py", "src/mine/__init__.py", "mine.py"])
def test_a_folder_with_a_pyproject_is_editable(pi, user, model, source):
    top = folder(user.cwd / "work", {"pyproject.toml": PYPROJECT, source: extension("mine", 1)})
    user.install("./work")
    assert answer(pi, model, "mine") == "1"
    folder(top, {source: extension("renamed", 2)})
    assert answer(pi, model, "renamed") == "2"


def test_a_package_can_be_tried_once(pi, user, server, model):
    repo = server.git("tools", {"extensions/a.py": extension("hello")})
    assert answer(pi, model, "hello", "-e", repo.at("v1")) == "ok"
    assert user.json("list") == []


def test_a_package_that_raises_is_named_and_the_agent_runs_but_not_past_a_missing_one(
    pi, user, server, model
):
    user.install(wheel_file(user.cwd, "broken", files={"__init__.py": "raise ValueError('no')"}))
    done = pi("-p", "go")
    assert "broken" in done.stderr and done.stdout == "done\n"
    user.write("settings.json", {"packages": [*user.settings()["packages"], "npm:absent"]})
    done = pi("-p", "go", code=1)
    assert "npm:absent was not loaded: it is not installed. Run `pi install`." in done.stderr
    assert not server.requests
    user("list")
    user("remove", "broken")


def test_packages_outlive_a_reinstalled_host_that_has_no_pip(user, server, tmp_path):
    for name in ("lint", "more"):
        server.wheel(name)
    user.install("lint")
    venv.create(tmp_path / "new", symlinks=True)
    [site] = (tmp_path / "new").glob("lib/*/site-packages")
    for entry in (entry for place in site_folders() for entry in Path(place).iterdir()):
        if not entry.name.startswith("pip") and not (site / entry.name).exists():
            (site / entry.name).symlink_to(entry)
    (tmp_path / "new/bin/uv").symlink_to(Path(sys.executable).with_name("uv"))
    command = [tmp_path / "new/bin/python", "-m", "pi_host"]
    subprocess.run([*command, "install", "more", "--yes"], env=user.env, cwd=user.cwd, check=True)
    listing = subprocess.check_output([*command, "list", "--json"], env=user.env, cwd=user.cwd, text=True)
    assert listing.count('"loads": true') == 2


def settle(user):
    """Have start-up's index written."""
    time.sleep(0.05)
    packages = user.loaded()
    assert list((user.agent_dir / "cache/packages").iterdir())
    return packages


def test_a_change_that_keeps_size_and_date_is_noticed_past_the_index(user):
    user.install(wheel_file(user.cwd, "lint"))
    file = settle(user)["lint"].root / "__init__.py"
    status = file.stat()
    file.chmod(0o644)
    file.write_text(file.read_text().replace("1.0.0", "6.6.6"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "its files have changed" in user.not_loaded()


def test_an_unchanged_start_imports_nothing_of_the_package_manager(user):
    user.install(wheel_file(user.cwd, "lint"))
    settle(user)
    code = (
        "import sys; from pi_host.config.places import Places; from pi_host.packages.load import installed\n"
        "from pi_host.security.gate.rulebook import Rulebook; places = Places.find()\n"
        "assert installed.installed_packages(places, Rulebook(places).for_project)[0]; print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], env=user.env, cwd=user.cwd, text=True)
    heavy = {
        "pi_host.packages.load.both_scopes",
        "httpx",
        "git",
        "sigstore",
        "pydantic",
        "packaging",
        "tomllib",
    }
    assert not heavy & set(modules.split())


def test_pi_shares_the_settings_and_filters_as_we_do(pi, user, server, peer, model):
    server.wheel("lint")
    names = ["one", "two", "three", "four"]
    for name in names:
        folder(user.agent_dir / "kit", skill(name))
    filters = ["!t*", "+skills/two", "-skills/four"]
    user.write("settings.json", {"packages": [{"source": "./kit", "skills": filters}]})
    user.install("lint")
    for program in (pi, peer):
        program("-p", "--model", "local/m", "go")
        assert [name for name in names if f"About {name}" in str(model.requests[-1])] == ["one", "two"]
