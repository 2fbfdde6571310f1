"""Locks of version 3, and entries that are hidden from Pi, open whole."""

import shutil

import pytest

from tests.compatibility.sample import unpack
from tests.compatibility.sample_of_parts import PARTS_SAMPLES
from tests.support.package_user import new_server, server, user  # noqa: F401


@pytest.mark.parametrize("name", sorted(path.name for path in PARTS_SAMPLES.iterdir()))
def test_it_loads_and_installs_elsewhere(name, tmp_path, user):  # noqa: F811
    unpack(PARTS_SAMPLES / name, tmp_path)
    assert "version = 3" in user.lock_text()
    island = user.colleague("island")
    for file in ("settings.json", "pi.lock"):
        shutil.copy(user.scope() / file, island.scope())
    island.install("--from", tmp_path / "export")
    for each in (user, island):
        loaded = each.loaded()
        assert sorted(loaded) == ["kit", "review-skill", "shared"]
        paths = ["skills/shared/SKILL.md", "node_modules/core/package.json", "node_modules/left/index.js"]
        assert all((loaded["kit"].root / path).is_file() for path in paths)
        each("verify")
