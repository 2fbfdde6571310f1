"""What each artefact in the store does. It is worked out once for each digest, and kept in the cache."""

import os
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

import orjson

from pi_common.analysis.behaviour import EDITION, Behaviour, Unseen, Use
from pi_common.layouts.reading import read_unpacked
from pi_host.config.places import Places
from pi_host.packages.store.artefacts import ArtefactRecord, PackageStore
from pi_sdk.errors import PiError
from pi_sdk.files import write_atomically

_FILES_WORTH_A_PROCESS = 200
_CORES = threading.Semaphore(min(os.cpu_count() or 1, 8))


class Behaviours:
    """The behaviour of stored artefacts, by their keys."""

    def __init__(self, places: Places) -> None:
        self._places, self._store = places, PackageStore(places)
        self._known: dict[str, Behaviour] = {}
        self._begun: dict[str, threading.Thread] = {}

    def of(self, key: str) -> Behaviour:
        """Return what an artefact does. One whose files are missing or changed counts as unseen."""
        if key in self._begun:
            self._begun.pop(key).join()
        if key not in self._known:
            record = self._store.record(key)
            kept = self._kept(record) if record else None
            self._known[key] = self._analyse(key) if kept is None else kept
        return self._known[key]

    def digest(self, key: str) -> str:
        """Return the digest for which a reviewer accepts an artefact's findings."""
        record = self._store.record(key)
        return record.digest if record else ""

    def prepare(self, keys: Collection[str]) -> None:
        """Begin on those of these that are large, in processes of their own. `of` then waits for each."""
        for key in keys:
            record = None if key in self._known or key in self._begun else self._store.record(key)
            if record and len(record.files) > _FILES_WORTH_A_PROCESS and not self._path(record).exists():
                self._begun[key] = threading.Thread(target=self._analyse_elsewhere, args=[key], daemon=True)
                self._begun[key].start()

    def _analyse_elsewhere(self, key: str) -> None:
        """Have another process fill the cache. If it fails, `of` does the work itself."""
        folders = [str(self._places.agent_dir), str(self._places.spare_dir or "")]
        with _CORES, suppress(OSError):
            # It ends when its input does, which is at the latest when this process ends.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, key, *folders],
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
            )
            assert process.stdin
            with process.stdin:
                process.wait()

    def _path(self, record: ArtefactRecord) -> Path:
        return (
            self._places.cache_dir / "behaviour" / f"{EDITION}-{record.digest.removeprefix('sha256:')}.json"
        )

    def _kept(self, record: ArtefactRecord) -> Behaviour | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            return Behaviour.from_table(orjson.loads(self._path(record).read_bytes()))
        return None

    def _analyse(self, key: str) -> Behaviour:
        from pi_common.analysis.reading import analyse

        record, top = self._store.intact(key), self._store.tree(key)
        if record is None:
            return Behaviour([Use("unknown", Unseen.ABSENT.value, ".", 1)])
        facts = record.facts
        if facts.hooks or facts.servers:  # the record does not say which file declares each
            with suppress(PiError):
                facts = read_unpacked(top)
        behaviour = analyse(top, facts)
        with suppress(OSError):
            write_atomically(self._path(record), orjson.dumps(behaviour.table()), durable=False)
        return behaviour


def _end_with_input() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_input, daemon=True).start()
    wanted, agent_dir, spare_dir = sys.argv[1:]
    Behaviours(Places(Path("/"), Path(agent_dir), Path(spare_dir) if spare_dir else None)).of(wanted)
