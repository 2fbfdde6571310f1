"""A built-in command runs a package's code only where it needs it."""

import json

import click
import pytest

from pi_host.cli.main import Subcommands
from tests.support.agent import package, write
from tests.support.node import fetched_libraries, script, with_node  # noqa: F401

MARKING = "pathlib.Path({!r}).touch()"
COMMANDS = Subcommands().list_commands(click.Context(Subcommands()))


@pytest.fixture
def mark(pi, tmp_path):
    """The file that a package, or a loose extension, makes as soon as it is imported."""
    mark = tmp_path / "ran"
    kit = package(tmp_path / "kit", MARKING.format(str(mark)))
    write(pi.agent_dir / "settings.json", {"packages": [str(kit)]})
    write(pi.agent_dir / "extensions/loose.py", "import pathlib\n" + MARKING.format(str(mark)))
    return mark


@pytest.mark.long
def test_no_commands_help_imports_an_extension(pi, mark):
    for line in (*([name] for name in COMMANDS), ["mcp", "add"], ["auth", "login"]):
        assert "Usage:" in pi(*line, "--help").stdout
        assert not mark.exists(), line
    pi("--help")  # which lists the extensions' flags
    assert mark.exists()


def test_commands_that_only_read_or_write_files_import_no_extension(pi, mark):
    lines = ["mcp add db --offline -- true", "mcp remove db", "mcp list", "help mcp", "list", "info kit"]
    for line in (*lines, "policy", "sbom", "marketplace list", "--version"):
        pi(*line.split())
        assert not mark.exists(), line


@pytest.mark.usefixtures("with_node")
def test_pi_mcp_starts_no_typescript_extension(pi, tmp_path):
    body = f"fs.writeFileSync({str(tmp_path / 'ran')!r}, '');"
    script(pi.agent_dir / "extensions/marks.ts", body)
    pi("mcp", "list")
    assert not (tmp_path / "ran").exists()
    pi("--help")
    assert (tmp_path / "ran").exists()


def test_pi_mcp_loads_extensions_for_a_server_that_needs_the_key_of_their_provider(pi, model, tmp_path):
    code = """
        from pi_sdk.providers import Provider

        @hookimpl
        def pi_providers():
            return [Provider(name="acme", api="openai-completions", key_variables=("ACME_KEY",))]
    """
    write(pi.agent_dir / "settings.json", {"packages": [str(package(tmp_path / "kit", code))]})
    url = json.loads((pi.agent_dir / "models.json").read_text())["providers"]["local"]["baseUrl"]
    entry = {"url": url, "auth": {"provider": "acme"}, "timeout": 2}
    write(pi.agent_dir / "mcp.json", {"mcpServers": {"db": entry}})
    assert "it needs `pi auth login acme`" in pi("mcp", "list", code=1).stdout
    assert "pi auth login" not in pi("mcp", "list", code=1, env={"ACME_KEY": "key"}).stdout
