"""A lock with a submodule, a workspace, a hook's npm dependency and an example, as one archive.

Run it with a name.
"""

import os
import shutil

from pi_host.config.shipped import shipped_folder
from tests.compatibility.sample import SAMPLES
from tests.compatibility.sample_of_a_team import write_sample
from tests.packages.test_git_parts import with_submodule
from tests.plugins.node.test_dependencies import publish
from tests.support.package_user import User
from tests.support.packages import skill

PARTS_SAMPLES = SAMPLES.with_name("parts_samples")
FILES = {
    ".claude-plugin/plugin.json": {"name": "kit"},
    "hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "true"}]}]}},
    "package.json": {"name": "kit", "workspaces": ["core"], "dependencies": {"left": "1"}},
    "core/package.json": {"name": "core", "version": "1.0.0"},
}


def make(top, server):
    env = {"PATH": os.environ["PATH"], "HOME": str(top / "home"), "npm_config_registry": f"{server.url}/npm"}
    user = User(top / "home", top / "project", env)
    user.cwd.mkdir(), user.agent_dir.mkdir(parents=True)
    user("trust")
    publish(server, "left", "1.0.0")
    shared = server.git("shared", {"SKILL.md": skill("shared")["skills/shared/SKILL.md"]})
    kit = with_submodule(server.git("kit", FILES), "skills/shared", shared.head, "../shared")
    user.install(kit.at("v1"), f"{kit.at('v1')}#subdirectory=skills/shared", "example:review-skill")
    user("store", "export", top / "export")
    for file in user.agent_dir.glob("installed/*.json"):  # as if the host had been installed elsewhere
        file.write_text(file.read_text().replace(str(shipped_folder()), "/elsewhere"))
    shutil.rmtree(user.agent_dir / "cache", ignore_errors=True), shutil.rmtree(user.home / ".npm")


if __name__ == "__main__":
    write_sample(make, PARTS_SAMPLES)
