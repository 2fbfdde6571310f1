"""A throwaway bare repository. Nothing is checked out, so no hook, filter or submodule can run."""

import os
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import IO

from pi_host.security.programs import find_program, search_path
from pi_host.web.network import MAX_DOWNLOAD_BYTES
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.network import NetworkRules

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
        self._command = [find_program("git"), *(part for c in _CONFIG + _PATIENCE for part in ("-c", c))]
        self._env = {
            "GIT_DIR": str(folder),  # these three are set for a git hook that runs `pi install`
            "GIT_COMMON_DIR": str(folder),
            "GIT_OBJECT_DIRECTORY": str(folder / "objects"),
            "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "LANGUAGE": "C",  # these two keep its messages in English, for `fetch` to read
            "LC_ALL": "C",
            "PATH": search_path(),
        } | ({} if sys.stdin and sys.stdin.isatty() else {"GIT_TERMINAL_PROMPT": "0"})

    def fetch(self, ref: str, url: str = "") -> tuple[str, bool]:
        """Fetch a ref or a full commit id. Returns the object that it names, and whether it is a tag.

        `url` is for a submodule, which comes from elsewhere.
        """
        arguments = ("--no-tags", "--no-recurse-submodules", "--", url or self._url, ref)
        try:
            self._run("fetch", "--depth=1", *arguments, about=url)
        except PiError as error:
            if "shallow" not in error.message:  # a plain file server cannot cut history short
                raise
            self._run("fetch", *arguments, about=url)
        object_id, _, description = (self._folder / "FETCH_HEAD").read_text(errors="replace").split("\t", 2)
        return object_id, description.startswith("tag ")

    def fetch_commit(self, url: str, commit: str) -> None:
        """Fetch one commit of another repository, even from a server that sends only what its refs name."""
        try:
            self.fetch(commit, url)
        except PiError:
            self._run("fetch", "--no-tags", "--", url, f"+refs/*:refs/others/{commit}/*", about=url)
        if not self.objects(f"{commit}^{{commit}}")[0]:
            raise PiError(f"{redact(url)} has no commit {commit}")

    def submodules(self, commit: str) -> dict[str, tuple[str, str]]:
        """Map the path of each submodule to its commit and address. One not to be fetched has no address."""
        listing = self._run("ls-tree", "-r", "-z", commit).decode(errors="replace")
        commits = {path: id_ for id_, path in re.findall(r"(?:^|\0)160000 commit (\w+)\t([^\0]+)", listing)}
        settings = self._gitmodules(commit) if commits else {}
        names = {path: key.removesuffix(".path") for key, path in settings.items() if key.endswith(".path")}
        addresses = {
            path: settings.get(f"{name}.url", "")
            for path, name in names.items()
            if settings.get(f"{name}.update") != "none"
        }
        return {path: (id_, addresses.get(path, "")) for path, id_ in commits.items()}

    def _gitmodules(self, commit: str) -> dict[str, str]:
        """Read a commit's `.gitmodules`. One that is missing or damaged says nothing."""
        [found] = self.objects(f"{commit}:.gitmodules")
        (file := self._folder / "request").write_bytes(found[1] if found else b"")
        with suppress(PiError):  # git skips a byte order mark in a file, and not in a blob
            said = self._run("config", "--no-includes", "--file", str(file), "--list", "-z")
            return dict(each.partition("\n")[::2] for each in said.decode(errors="replace").split("\0"))
        return {}

    def graft(self, tree: str | None, path: str, branch: str) -> str:
        """Return a new tree, in which `path` is a folder with the files of `branch`: a commit or a tree."""
        name, _, rest = path.partition("/")
        entries = [each for each in self._run("ls-tree", "-z", tree).split(b"\0") if each] if tree else []
        others = [each for each in entries if each.partition(b"\t")[2] != name.encode()]
        if rest:
            inner = self.id_of(f"{tree}:{name}") if len(others) < len(entries) else None
            id_ = self.graft(inner, rest, branch)
        else:
            id_ = self.id_of(f"{branch}^{{tree}}")
        request = self._folder / "request"
        request.write_bytes(b"\0".join([*others, f"040000 tree {id_}\t{name}\0".encode()]))
        with open(request, "rb") as stdin:
            return str(self._run("mktree", "-z", "--missing", stdin=stdin).decode().strip())

    def id_of(self, name: str) -> str:
        """Return the id of an object, such as `COMMIT:PATH`."""
        return str(self._run("rev-parse", "--verify", name).decode().strip())

    def files(self, tree: str) -> list[str]:
        """List the paths in a tree."""
        return list(
            self._run("ls-tree", "-r", "-z", "--name-only", tree).decode(errors="replace").split("\0")
        )

    def search(self, tree: str, texts: Sequence[str], globs: Sequence[str]) -> set[str]:
        """Return those of some texts that occur in a tree's files whose paths fit a glob."""
        (request := self._folder / "request").write_text("\n".join(texts))
        arguments = (
            "--no-color",
            "--no-line-number",
            "--no-column",
            "-hoIF",
            "-f",
            str(request),
            tree,
            "--",
            *globs,
        )
        found = self._run("grep", *arguments, may_fail=True)  # it fails when it finds nothing
        return set(found.decode(errors="replace").splitlines()) & set(texts)

    def file_sizes(self, tree: str) -> list[int]:
        """List the size of each file in a tree."""
        return [
            int(size)
            for size in re.findall(
                rb"(?:^|\0)\d+ blob \w+ +(\d+)\t", self._run("ls-tree", "-r", "-l", "-z", tree)
            )
        ]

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
            rest: bytes = self._run("cat-file", "--batch", stdin=stdin)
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

    def pack(self, commits: Sequence[str], into: Path) -> Path:
        """Write commits and their files as a git pack, with no history."""
        listed = self._run("rev-list", "--objects", "--no-object-names", "--no-walk", *commits)
        (request := self._folder / "request").write_bytes(listed)
        with open(request, "rb") as stdin, open(into, "wb") as file:
            self._run("pack-objects", "--stdout", "--quiet", stdin=stdin, stdout=file)
        return into

    def add_pack(self, pack: Path) -> None:
        """Take in a pack.

        git names each object by hashing it, so it cannot pass other files off as a commit's.
        """
        with open(pack, "rb") as stdin:
            self._run("index-pack", "--stdin", stdin=stdin)

    def tags(self) -> list[str]:
        """List the remote's tags."""
        listing = self._run("ls-remote", "--tags", "--refs", "--", self._url).decode(errors="replace")
        return re.findall(r"refs/tags/(\S+)", listing)

    def refs(self) -> list[str]:
        """List the remote's branches and tags."""
        listing = self._run("ls-remote", "--heads", "--tags", "--refs", "--", self._url).decode(
            errors="replace"
        )
        return re.findall(r"refs/(?:heads|tags)/(\S+)", listing)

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
        arguments = ("archive", "--format=tar", "--prefix=package/", f"{commit}:{subfolder}")
        with open(into, "wb") as file, self._started(arguments) as process:
            assert process.stdout and process.stderr
            while chunk := process.stdout.read(1 << 20):
                if file.write(chunk) and file.tell() > MAX_DOWNLOAD_BYTES:
                    raise PiError(f"its content is larger than the limit of {MAX_DOWNLOAD_BYTES >> 20} MiB")
            complaint = process.stderr.read().decode(errors="replace").strip()
        if process.returncode:
            raise PiError(
                f"it has no folder {subfolder} at that commit" if subfolder else f"git: {complaint}"
            )

    def _run(self, *args: str, about: str = "", may_fail: bool = False, **streams: IO[bytes]) -> bytes:
        """Run git, and return its output. `streams` are files for its `stdin` or `stdout`."""
        with self._started(args, **streams) as process:
            output, complaint = process.communicate()
        if process.returncode and not may_fail:
            said = complaint.decode(errors="replace").strip()
            hint = "Check the URL and ref, and that `git ls-remote` can reach it with your credentials."
            raise PiError(redact(f"git {args[0]} of {about or self._url} failed: {said}"), hint)
        return output or b""

    @contextmanager
    def _started(
        self,
        args: Sequence[str],
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        stdout: IO[bytes] | int = subprocess.PIPE,
    ) -> Iterator[subprocess.Popen[bytes]]:
        with (
            self._rules.for_programs() as more,
            subprocess.Popen(
                [*self._command, *args],
                cwd=self._folder,
                env=os.environ | self._env | more,
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
            ) as process,
        ):
            try:
                yield process
            except BaseException:
                process.terminate()
                raise


def _has_link_upward(archive: Path) -> bool:
    with tarfile.open(archive) as members:
        places = (
            f"{member.name.partition('/')[2]}/../{member.linkname}" for member in members if member.issym()
        )
        return any(os.path.normpath(place).startswith("..") for place in places)
