"""A newcomer types the README's commands as they are written. Its packages are stand-ins on loopback."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from pi_host.security import sandbox
from tests.other_agents.writing import plugin
from tests.support.node import fetched_libraries, with_node  # noqa: F401
from tests.support.packages import folder

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
SEARCH = 'export default (pi) => pi.on("session_start", () => fetch("http://localhost:11434/api"));'


def blocks(language):
    found = re.findall(rf"^```{language}\n(.*?)^```", README, re.S | re.M)
    return [[line.partition("#")[0].strip() for line in block.splitlines()] for block in found]


def typed(user, line):
    """Run a line in a terminal, say yes to each question, and return all that was shown."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(
        ["timeout", "120", "bash", "-c", line], cwd=user.cwd, env=user.env, **streams
    ) as shell:
        os.close(theirs)
        shown, answered = b"", 0
        with suppress(OSError):  # which is how a terminal says that its program has ended
            while more := os.read(ours, 1 << 16):
                shown += more
                if re.search(rb"(?i)\[y/n\][^\n]*$", shown[answered:]):
                    answered = len(shown)
                    os.write(ours, b"y\n")
        os.close(ours)
    assert shell.returncode == 0, f"$ {line}\n{shown.decode()}"
    return shown.decode()


def test_the_first_two_commands_are_the_tour_and_what_ci_runs():
    [[tour, tests]] = blocks("console")
    assert (ROOT / tour.removeprefix("python3 ")).name == "tour.py"  # which test_tour.py runs
    assert f"\n{tests} " in (ROOT / ".ci/run").read_text()


@pytest.mark.long
@pytest.mark.skipif(not sandbox.enforcer(), reason="nothing can be confined")
@pytest.mark.usefixtures("with_node")
def test_every_other_command_works(user, server, model, tmp_path):
    [install, doctor, start], vet, from_pi, from_claude, team, author = blocks("sh")
    tools = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    path = {"PATH": f"{tmp_path / 'bin'}:{Path(sys.executable).parent}:{user.env['PATH']}"}
    pinned = {"UV_CONSTRAINT": "constraints.txt", "UV_PYTHON": sys.executable}
    subprocess.run(install.split(), cwd=ROOT, env=os.environ | tools | path | pinned, check=True)
    user.env |= path
    assert str(tmp_path / "bin") in typed(user, "command -v pi")
    user.write("osv/.keep", "")
    user.write("settings.json", {"advisories": ["osv"]})

    assert "sandbox" in typed(user, doctor)
    typed(user, f"echo Hello | {start}")
    assert model.sent("user") == ["Hello"]

    server.npm("@ollama/pi-web-search", "0.0.5", {"extensions/search.ts": SEARCH})
    info, installed, listed, _ = (typed(user, line) for line in vet)
    assert "localhost" in info and "localhost:11434" in listed
    assert "Install? [Y/n] or e to edit, f for full access, d for details:" in installed  # as in the picture

    server.npm("pi-mermaid", "0.3.0", {"extensions/mermaid.ts": "export default () => {};"})
    user.write("settings.json", user.settings() | {"packages": ["npm:pi-mermaid"]})
    typed(user, from_pi[0])
    assert user.loaded()["pi-mermaid"].enforced is None
    typed(user, from_pi[1])
    assert user.loaded()["pi-mermaid"].enforced is not None

    folder(user.home, {".claude.json": {"mcpServers": {"notes": {"command": "cat"}}}})
    typed(user, *from_claude)
    assert "notes" in (user.agent_dir / "mcp.json").read_text()

    typed(user, re.sub(r"git:\S+", server.git("kit", plugin()).at("v1"), team[0]))
    assert (user.cwd / ".claude/skills/kit-skill/SKILL.md").exists()
    assert "kit" in typed(user.colleague(), team[1])

    assert "tools: greet" in "".join(typed(user, line) for line in author)
    assert list(user.cwd.glob("hello/dist/*.whl"))
