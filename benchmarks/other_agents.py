"""Installing repositories of skills and writing them for three other agents, beside Microsoft's APM.

Usage, with no network but loopback: python -m benchmarks.other_agents APM CLONE CLONE CLONE
"""

import shutil
import socket
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.measure import OURS, Sample, compare, environment, run
from benchmarks.packages import emptied
from tests.support.package_server import PackageServer
from tests.support.packages import Repository

AGENTS = "claude,codex,gemini"


class Side:
    """One program, with a home and a project of its own."""

    def __init__(
        self, top: Path, first: list[str], again: list[str], env: dict[str, str], skills: int
    ) -> None:
        self.home, self.project = top / "home", top / "project"
        self.first, self.again, self.skills = first, again, skills
        self.env = environment(self.home) | env
        top.mkdir()

    def install(self) -> Sample:
        emptied(self.home)
        emptied(self.project)
        return self._checked(self.first)

    def install_again(self) -> Sample:
        return self._checked(self.again)

    def _checked(self, command: list[str]) -> Sample:
        sample = run(command, cwd=self.project, env=self.env)
        for folder in (".agents/skills", ".claude/skills"):
            written = len(list((self.project / folder).glob("*/SKILL.md")))
            assert written == self.skills, f"{command[0]} wrote {written} of {self.skills}:\n{sample.stdout}"
        return sample


def served(server: PackageServer, clone: Path) -> str:
    """Serve a clone's `skills` as a repository with one commit, so that both sides install the same."""
    name = clone.name.replace("+", "-") + ".git"
    repository = Repository(server.folder / "git" / name, f"{server.url}/git/{name}")
    shutil.copytree(clone / "skills", repository.path / "skills")
    return repository.commit({}, "v1").url


def main(apm: str, *clones: str) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("APM would reach out. Put `bwrap --unshare-net --dev-bind / /` before this.")
    with tempfile.TemporaryDirectory() as name, closing(PackageServer(Path(name, "server"))) as server:
        urls = [served(server, Path(clone).resolve()) for clone in clones]
        skills = sum(len(list(Path(clone).glob("skills/*/SKILL.md"))) for clone in clones)
        first = [*OURS, "install", "-l", "--yes", "--for", AGENTS, *(f"git:{url}@v1" for url in urls)]
        ours = Side(Path(name, "ours"), first, [*OURS, "install"], {}, skills)
        install = [apm, "install", "--allow-insecure", "--target", AGENTS]
        quiet = {"APM_E2E_TESTS": "1", "APM_POLICY_DISABLE": "1"}  # or it looks for an update and a policy
        theirs = Side(Path(name, "apm"), [*install, *(f"{url}#v1" for url in urls)], install, quiet, skills)
        compare(f"install {skills} skills for three agents", {"ours": ours.install, "APM": theirs.install})
        compare("again, with nothing to do", {"ours": ours.install_again, "APM": theirs.install_again})


if __name__ == "__main__":
    main(*sys.argv[1:])
