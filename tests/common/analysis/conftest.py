import pytest

from pi_common.analysis import files
from pi_common.analysis.reading import analyse
from pi_common.layouts.reading import read_folder
from tests.support.packages import folder

SKILL = "---\nname: kit\ndescription: Helps.\n---\n"


@pytest.fixture(autouse=True)
def faults_are_raised(monkeypatch):
    """Users get a file that the analysis fails on as unseen. Here that would hide a bug."""
    monkeypatch.setattr(files, "_FAULTS", (OSError,))


@pytest.fixture
def read(tmp_path_factory):
    """Analyse a package of these files. None of them is ever run."""

    def read(contents):
        top = folder(tmp_path_factory.mktemp("package"), contents)
        return analyse(top, read_folder(top))

    return read


@pytest.fixture
def read_one(read):
    """Analyse one file that a skill carries or, for `md`, the skill's own text."""

    def read_one(suffix, text):
        if suffix == "md":
            return read({"skills/kit/SKILL.md": SKILL + text})
        return read({"skills/kit/SKILL.md": SKILL, f"skills/kit/run.{suffix}": text})

    return read_one
