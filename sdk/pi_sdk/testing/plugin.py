"""The pytest plugin. Every pytest run beside pi-host loads this file, so the rest waits for a fixture."""

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pi_sdk.testing.agent import Agent

_MARKS = ("pi.toml", "package.json", "pyproject.toml", "extensions", "skills", "prompts", "themes")


@pytest.fixture
def pi_package(request: pytest.FixtureRequest) -> Path:
    """The package under test: the nearest one above the test file. Override it for another, or a wheel."""
    for folder in request.path.parents:
        if folder.name != "tests" and any((folder / mark).exists() for mark in _MARKS):
            return folder
    pytest.fail(f"No package is above {request.path}. Define a fixture `pi_package` that returns its path.")


@pytest.fixture
def pi_agent(pi_package: Path, tmp_path_factory: pytest.TempPathFactory) -> "Agent":
    """The real agent, with only that package, an empty workspace and a scripted model."""
    from pi_sdk.testing.agent import Agent

    return Agent(pi_package, tmp_path_factory.mktemp("pi"))
