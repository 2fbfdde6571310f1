import pytest

from pi_common.analysis.reading import analyse
from pi_common.layouts.reading import read_folder
from tests.support.packages import folder

SKILL = "---\nname: kit\ndescription: Helps.\n---\n"


@pytest.fixture
def read(tmp_path_factory):
    """Analyse a package of these files. None of them is ever run."""

    def read(files):
        top = folder(tmp_path_factory.mktemp("package"), files)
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
