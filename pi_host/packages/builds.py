"""Building a wheel from a source archive, which runs its code and so needs the user's word."""

import shutil
from pathlib import Path

from pi_host.packages.lock import Pin
from pi_host.packages.solver import uv_environment
from pi_host.packages.sources.wheel import best_file
from pi_host.packages.supply import Supply
from pi_host.packages.uv import run_uv
from pi_sdk.errors import PiError


def build_wheel(supply: Supply, pin: Pin, archive: Path) -> Path:
    if pin.name not in supply.python.builds:
        raise PiError(
            f"{pin.name} {pin.version} has no wheel for this machine, and building one runs its code",
            f"To allow that, pass --allow-build {pin.name}",
        )
    folder = supply.store.scratch()
    folder.mkdir()
    source = shutil.copyfile(archive, folder / best_file(pin))
    offline = ["--offline"] if supply.network.offline else []
    run_uv("build", "--wheel", f"--out-dir={folder}", *offline, str(source), env=uv_environment(supply))
    return next(folder.glob("*.whl"))
