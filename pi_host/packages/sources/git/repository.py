"""A throwaway bare repository. Nothing is checked out, so no hook, filter or submodule can run."""

import os
import re
import sys
import tarfile
from copy import copy
from pathlib import Path
from typing import Any

from pi_host.security.programs import find_program, search_path
from pi_host.web.network import MAX_DOWNLOAD_BYTES
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.network import NetworkRules

# GitPython runs git as it is imported, and would look for it on the whole of PATH.
os.environ.setdefault("GIT_PYTHON_GIT_EXECUTABLE", find_program("git"))
from git import Git, GitCommandError

# These outrank the repository's own .gitattributes, so an archive holds the committed bytes everywhere.
_ATTRIBUTES = "* -export-ignore -export-subst -text -eol -filter -ident -working-tree-encoding\n"
_CONFIG = [
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",
    "core.fsync=none",
]
_MAX_COPIED_LINKS = 200
_PATIENCE = ["http.lowSpeedLimit=1", "http.lowSpeedTime=60"]


class Repository:
    """An empty bare repository, into which parts of one remote are fetched."""

    def __init__(self, folder: Path, url: str, rules: NetworkRules) -> None:
        self._folder, self._url, self._rules = folder, url, rules
        for name in ("objects", "refs", "info"):
            (folder / name).mkdir(parents=True)
        (folder / "HEAD").write_text("ref: refs/heads/unborn\n")
        (folder / "config").write_text("[core]\nbare = true\n")
        (folder / "info/attributes").write_text(_ATTRIBUTES)
        self._git = Git(folder)
        self._command = [find_program("git"), *(part for c in _CONFIG + _PATIENCE for part in ("-c", c))]
        self._env = {
            "GIT_DIR": str(folder),  # these three are set for a git hook that runs `pi install`
            "GIT_COMMON_DIR": str(folder),
            "GIT_OBJECT_DIRECTORY": str(folder / "objects"),
            "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "PATH": search_path(),
        } | ({} if sys.stdin and sys.stdin.isatty() else {"GIT_TERMINAL_PROMPT": "0"})

    def fetch(self, ref: str) -> tuple[str, bool]:
        """Fetch a ref or a full commit id. Returns the object that it names, and whether it is a tag."""
        arguments = ("--no-tags", "--no-recurse-submodules", "--", self._url, ref)
        try:
            self._run("fetch", "--depth=1", *arguments)
        except PiError as error:
            if "shallow" not in error.message:  # a plain file server cannot cut history short
                raise
            self._run("fetch", *arguments)
        object_id, _, description = (self._folder / "FETCH_HEAD").read_text(errors="replace").split("\t", 2)
        return object_id, description.startswith("tag ")

    def fetch_history(self) -> None:
        """Fetch every branch and tag, with all their history."""
        deepen = ["--unshallow"] if (self._folder / "shallow").exists() else []
        self._run("fetch", *deepen, "--", self._url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")

    def is_ancestor(self, older: str, newer: str) -> bool:
        """Say whether a commit is another, or is in its history. Raises if either is not here."""
        wanted = self._run("rev-parse", "--verify", f"{older}^{{commit}}").strip()
        return wanted in self._run("rev-list", f"{newer}^{{commit}}", "--").split()

    def objects(self, *names: str) -> list[tuple[str, bytes] | None]:
        """Return the id and raw bytes of each named object, or None where it is missing."""
        request = self._folder / "request"
        request.write_text("".join(f"{name}\n" for name in names))
        with open(request, "rb") as stdin:
            rest: bytes = self._run("cat-file", "--batch", istream=stdin)
        found: list[tuple[str, bytes] | None] = []
        for _ in names:
            header, _, rest = rest.partition(b"\n")
            if match := re.fullmatch(rb"(\w+) \w+ (\d+)", header):
                size = int(match[2])
                found.append((match[1].decode(), rest[:size]))
                rest = rest[size + 1 :]
            else:
                found.append(None)
        return found

    def pack(self, commit: str, into: Path) -> Path:
        """Write a commit and its files as a git pack, with no history."""
        listed = self._run("rev-list", "--objects", "--no-object-names", "--no-walk", commit)
        (request := self._folder / "request").write_bytes(listed)
        with open(request, "rb") as stdin, open(into, "wb") as file:
            self._run("pack-objects", "--stdout", "--quiet", istream=stdin, output_stream=file)
        return into

    def add_pack(self, pack: Path) -> None:
        """Take in a pack.

        git names each object by hashing it, so it cannot pass other files off as a commit's.
        """
        with open(pack, "rb") as stdin:
            try:
                self._run("index-pack", "--stdin", istream=stdin)
            except PiError:
                raise PiError("its git objects in the export are damaged", "Export it again.") from None

    def tags(self) -> list[str]:
        """List the remote's tags."""
        listing = self._run("ls-remote", "--tags", "--refs", "--", self._url).decode(errors="replace")
        return re.findall(r"refs/tags/(\S+)", listing)

    def archive(self, commit: str, subfolder: str, into: Path) -> Path:
        """Write a tar archive of a commit, or of one folder in it."""
        self._archive(commit, subfolder, into)
        if subfolder and _has_link_upward(into):
            self._copy_linked(commit, subfolder, into)
        return into

    def _copy_linked(self, commit: str, subfolder: str, archive: Path) -> None:
        """Replace each link that leads out of the folder, within the repository, with its target."""
        whole = self._folder / "whole.tar"
        self._archive(commit, "", whole)
        with tarfile.open(whole) as source, tarfile.open(archive, "w") as target:
            members = {member.name: member for member in source}
            pending = [(f"package/{subfolder}", "package")]
            for count, (origin, place) in enumerate(pending):
                if count > _MAX_COPIED_LINKS or archive.stat().st_size > MAX_DOWNLOAD_BYTES:
                    raise PiError("its links to the rest of the repository bring in too much, or form a loop")
                for name, member in members.items():
                    if not f"{name}/".startswith(f"{origin}/"):
                        continue
                    moved = copy(member)
                    moved.name, moved.pax_headers = place + name.removeprefix(origin), {}
                    goal = os.path.normpath(f"{name}/../{member.linkname}")
                    stays = f"{goal}/".startswith(f"{origin}/")
                    if member.issym() and not stays and goal in members and member.linkname[0] != "/":
                        pending.append((goal, moved.name))
                    else:
                        target.addfile(moved, source.extractfile(member) if member.isreg() else None)

    def _archive(self, commit: str, subfolder: str, into: Path) -> None:
        process = self._run(
            "archive", "--format=tar", "--prefix=package/", f"{commit}:{subfolder}", as_process=True
        )
        with open(into, "wb") as file, process.proc:
            while chunk := process.stdout.read(1 << 20):
                if file.write(chunk) and file.tell() > MAX_DOWNLOAD_BYTES:
                    process.proc.kill()
                    raise PiError(f"its content is larger than the limit of {MAX_DOWNLOAD_BYTES >> 20} MiB")
            complaint = process.stderr.read().decode(errors="replace").strip()
        if process.proc.returncode:
            raise PiError(
                f"commit {commit[:10]} has no folder {subfolder}" if subfolder else f"git: {complaint}"
            )

    def _run(self, *args: str, **options: Any) -> Any:
        execute: Any = self._git.execute
        try:
            command = [*self._command, *args]
            with self._rules.for_programs() as more:
                options |= {"stdout_as_string": False, "strip_newline_in_stdout": False}
                return execute(command, env=self._env | more, **options)
        except GitCommandError as error:
            said = str(error.stderr).strip().removeprefix("stderr: '").removesuffix("'").strip()
            hint = "Check the URL and ref, and that `git ls-remote` can reach it with your credentials."
            raise PiError(redact(f"git {args[0]} of {self._url} failed: {said}"), hint) from None


def _has_link_upward(archive: Path) -> bool:
    with tarfile.open(archive) as members:
        places = (
            f"{member.name.partition('/')[2]}/../{member.linkname}" for member in members if member.issym()
        )
        return any(os.path.normpath(place).startswith("..") for place in places)
