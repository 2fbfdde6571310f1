"""The code that can run and is in no lock, for the commands that must show everything."""

import os
from typing import NamedTuple

from pi_common.layouts.resources import configured
from pi_host.config.cache import Cache
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.plugins.discovery import from_entry_points
from pi_host.plugins.runtime import runtime_for


class Unmanaged(NamedTuple):
    name: str
    scope: str
    what: str

    @property
    def is_typescript(self) -> bool:
        """Whether it is a file that runs on Node."""
        return os.path.isabs(self.name) and runtime_for(self.name) == "node"


def unmanaged(scope: ScopeFiles) -> list[Unmanaged]:
    written = scope.settings(scope.state()).get("extensions")
    entries = [each for each in written if isinstance(each, str)] if isinstance(written, list) else []
    files = configured(scope.folder, "extensions", entries, lambda error: None)
    found = [Unmanaged(str(file), scope.name, "a loose extension") for file in files]
    if scope.name == "user":
        beside = from_entry_points(Cache(scope.places.cache_dir / "entry-points.json", "1"))
        names = dict.fromkeys(each.owner.name for each in beside if each.owner.scope != "builtin")
        found += [Unmanaged(name, "user", "installed beside the host") for name in names]
    return found
