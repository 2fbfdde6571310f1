"""Packing other people's packages, which `PI_PUBLISHED` names a folder of. None of their code runs."""

import os
from pathlib import Path

import pytest

from pi_host.authoring.pack import build, refuse_differences

PUBLISHED = os.environ.get("PI_PUBLISHED")


@pytest.mark.parametrize("top", sorted(Path(PUBLISHED).iterdir()) if PUBLISHED else [], ids=os.path.basename)
def test_the_wheel_loads_what_the_folder_does(top, tmp_path):
    refuse_differences(top.resolve(), build(top.resolve(), tmp_path))
