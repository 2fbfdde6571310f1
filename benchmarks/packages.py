"""Installing packages beside Pi and uv, and starting with many of them."""

import shutil
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from uv import find_uv_bin

from benchmarks.measure import OURS, Sample, compare, environment, peer, run
from benchmarks.model import Model, text
from tests.support.package_server import PackageServer
from tests.support.packages import extension, folder, skill, wheel_file

MODEL = Model()  # one, or each start would meet a changed models.json and check it


def content(name: str) -> dict[str, str]:
    return skill(name) | {f"prompts/{name}.md": f"Use {name}."}


def emptied(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    return path


def restore(top: Path, env: dict[str, str], team: Path, count: int, *, cold: bool = False) -> Sample:
    """A frozen install into a new checkout of the team's project."""
    if cold:
        emptied(Path(env["HOME"]))
    checkout = Path(tempfile.mkdtemp(dir=top))
    shutil.copytree(team / ".pi", checkout / ".pi")
    sample = run([*OURS, "install", "--frozen", "--yes"], cwd=checkout, env=env)
    assert len(sample.stdout.splitlines()) == count
    return sample


def git_packages(top: Path, server: PackageServer) -> None:
    """The repositories have no package.json, for which Pi would also run npm in each."""
    names, env = [f"kit{n}" for n in range(20)], environment(emptied(top / "home"))
    sources = [server.git(f"acme/{name}", content(name)).at("v1") for name in names]
    run([*OURS, "install", "-l", "--yes", *sources], cwd=(team := emptied(top / "team")), env=env)

    def theirs() -> Sample:
        checkout = folder(emptied(top / "theirs"), {".pi/settings.json": {"packages": sources}})
        sample = run(
            [*peer(), "update", "--extensions", "--approve"], cwd=checkout, env=environment(top / "peer")
        )
        assert len(list(checkout.rglob("SKILL.md"))) == len(names)
        return sample

    warm, cold = (partial(restore, top, env, team, len(names), cold=cold) for cold in (False, True))
    compare("restore 20 git packages, warm", {"ours": warm, "Pi": theirs})
    compare("restore 20 git packages, cold", {"ours": cold, "Pi": theirs})


def wheels(top: Path, server: PackageServer) -> None:
    names = [f"lint{n}" for n in range(50)]
    env = environment(emptied(top / "home")) | {"UV_DEFAULT_INDEX": server.index}
    for name in names:
        server.wheel(name, files=content(name))
    run([*OURS, "install", "-l", "--yes", *names], cwd=(team := emptied(top / "team")), env=env)
    folder(top, {"wanted.in": "\n".join(names)})
    uv, python = [find_uv_bin(), "--no-config", "pip"], f"--python={sys.executable}"
    run([*uv, "compile", python, "--generate-hashes", "wanted.in", "-o", "wanted.txt"], cwd=top, env=env)

    def theirs() -> Sample:
        target = emptied(top / "site")
        sync = run([*uv, "sync", python, "--offline", "--target", target, "wanted.txt"], cwd=top, env=env)
        assert len(list(target.rglob("SKILL.md"))) == len(names)
        return Sample(sync.seconds + start(bare, 0).seconds)

    run([*uv, "sync", python, "--target", top / "site", "wanted.txt"], cwd=top, env=env)
    bare = with_packages(top / "bare", 0)
    compare(
        "frozen install of 50 wheels, warm",
        {"ours": lambda: restore(top, env, team, 50), "uv + start": theirs},
    )


def with_packages(home: Path, count: int) -> Path:
    """A user with so many wheels, each with a tool, a skill and a prompt."""
    names = [f"kit{n}" for n in range(count)]
    files = [wheel_file(home / "wheels", n, files=content(n) | {"__init__.py": extension(n)}) for n in names]
    (home / "work").mkdir(parents=True)
    run([*OURS, "install", "--yes", *files], cwd=home / "work", env=environment(home))
    return home


def start(home: Path, count: int) -> Sample:
    """From the start of `pi -p` to its first request, which must offer every package's tool."""
    MODEL.configure(home)
    MODEL.expect(lambda number: [text(["done"])])
    sample = run([*OURS, "-p", "go"], cwd=home / "work", env=environment(home))
    assert MODEL.last_request.count(b'"name":"kit') == MODEL.last_request.count(b"About kit") == count
    return Sample(MODEL.arrivals[0] - sample.began, sample.mebibytes)


def many_packages(top: Path) -> None:
    many, none = with_packages(top / "many", 500), with_packages(top / "none", 0)
    compare("start with 500 packages", {"500": lambda: start(many, 500), "none": lambda: start(none, 0)})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place, closing(PackageServer(Path(place, "server"))) as server:
        git_packages(Path(place), server)
        wheels(Path(place), server)
        many_packages(Path(place))
