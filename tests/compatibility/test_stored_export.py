"""Exports, carried signatures, bundles' terms and secrets of earlier releases open whole."""

import shutil

import pytest

from pi_host.packages.load.configured import configured
from pi_host.security.audit.recall import Recalls
from tests.compatibility.sample import unpack
from tests.compatibility.sample_of_an_export import EXPORT_SAMPLES
from tests.support.package_user import new_server, server, user  # noqa: F401


@pytest.mark.parametrize("name", sorted(path.name for path in EXPORT_SAMPLES.iterdir()))
def test_all_of_it_holds(name, tmp_path, user):  # noqa: F811
    unpack(EXPORT_SAMPLES / name, tmp_path)
    kit = configured(user.loaded()["kit"], {}, user.places)
    assert (kit.config, kit.secrets, len(kit.resources["skills"])) == (
        {"site": "a.test"},
        {"TOKEN": "hush"},
        1,
    )
    assert Recalls(user.places).age(user.scope()) < Recalls(user.places).age(tmp_path) - 86_400
    island, vendor = user.colleague("island"), user.colleague("vendor")
    for other in (island, vendor):
        other.policy(signers=[{"packages": "kit", "key": str(user.home / "acme.pub")}])
    for file in ("settings.json", "pi.lock"):
        shutil.copy(user.scope() / file, island.scope())
    assert "(verified)" in island.install("--from", tmp_path / "export").stderr
    assert "(verified)" in vendor.install("kit", "--index", "./wheels").stderr
