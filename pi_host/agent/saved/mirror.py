"""Sessions in a package's store. The host works on copies in a private folder, and writes the store first."""

import os
import re
from pathlib import Path
from typing import Self

from pi_host.agent.workspace.loaded import Workspace
from pi_host.kernel.session import Session
from pi_host.plugins.extension import Runner
from pi_host.plugins.plugin import PluginCall
from pi_sdk import PiError
from pi_sdk.sessions import Store, Writer


class Mirror:
    def __init__(self, store: Store, runner: Runner) -> None:
        from pi_host.config.temporary import new_folder  # here, as most starts have no store

        self.store, self._runner = store, runner
        self.root = Path(new_folder("pi-sessions-")).resolve()
        self._open: dict[Path, Session] = {}
        self._reserved: dict[Path, Writer] = {}

    @classmethod
    async def of(cls, workspace: Workspace) -> Self | None:
        """Never files in place of a store that was asked for."""
        if not (url := workspace.settings.session_store):
            return None
        named = re.match(r"\s*([a-z][a-z0-9+.-]*):", url.lower())  # the rest is the store's to read
        scheme = named[1] if named else ""
        serving = [
            plugin
            for plugin in workspace.plugins.all
            if not plugin.grant and {"name": scheme} in plugin.declared.get("session_stores", ())
        ]
        if not serving:
            raise PiError(
                f"no extension with full access serves the sessionStore {scheme or 'of that URL'}",
                "Install one, such as the example package postgres-sessions.",
            )
        runner = serving[-1].make_runner(serving[-1])  # of its own, to outlast a reload
        link = PluginCall(serving[-1], workspace, None)
        try:
            store = await runner.call("session_stores", scheme, {"url": url}, workspace.facts(), link)
        except BaseException:
            await runner.close()
            raise
        return cls(store, runner)

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.root)

    def key(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def look(self, folder: Path | None, *, whole: bool = False) -> None:
        """Bring the copies of a folder, or of all, up to date. Unless `whole`, they hold only headers."""
        listed = {self.root / each.key: each for each in self.store.list(folder.name if folder else None)}
        for path in folder.glob("*") if folder else self.root.glob("*/*"):
            if path not in listed and not self._is_open(path):
                path.unlink()
        for path, saved in listed.items():
            if path.resolve().parent.parent == self.root and not self._is_open(path):
                self._write(path, self.store.read(saved.key) if whole else saved.header)
                os.utime(path, (saved.modified, saved.modified))

    def read(self, path: Path) -> Session:
        if not self._is_open(path):
            self._write(path, self.store.read(self.key(path)))
        return Session.open(path, write=False)

    def reserve(self, path: Path) -> None:
        """Take the turn to write a session that may not exist. Loading or adopting it keeps that turn."""
        self._reserved[path] = self.store.claim(self.key(path))

    def release(self, path: Path) -> None:
        """Give up a reserved turn, unless a session has it by now."""
        if path in self._reserved:
            self._reserved.pop(path).close()

    def load(self, path: Path) -> Session:
        """The turn is taken first, so that nothing can be added after the copy is made."""
        writer = self._turn(path)
        try:
            self._write(path, self.store.read(self.key(path)))
            self._open[path] = session = Session.open(path)
        except BaseException:
            writer.close()
            raise
        session.journal.store = writer
        return session

    def adopt(self, session: Session) -> Session:
        """One that is new."""
        if session.path:
            session.journal.store = self._turn(session.path)
            self._open[session.path] = session
        return session

    async def close(self) -> None:
        import shutil

        shutil.rmtree(self.root, ignore_errors=True)
        self.store.close()
        await self._runner.close()

    def _turn(self, path: Path) -> Writer:
        return self._reserved.pop(path, None) or self.store.claim(self.key(path))

    def _is_open(self, path: Path) -> bool:
        return path in self._open and self._open[path].journal.store is not None

    def _write(self, path: Path, data: bytes) -> None:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
