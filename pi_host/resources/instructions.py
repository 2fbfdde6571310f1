"""AGENTS.md and its like: standing instructions, the user's first and the nearest folder's last."""

from contextlib import suppress
from pathlib import Path

from pi_host.config.places import Places, repository_top
from pi_sdk import PiError
from pi_sdk.text import read_text

NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")


def context_files(places: Places, warnings: list[str]) -> dict[Path, str]:
    found: dict[Path, str] = {}
    for folder in (places.agent_dir, *reversed(places.cwd.parents), places.cwd):
        path = next((folder / name for name in NAMES if (folder / name).is_file()), None)
        if not path:
            continue
        if _leaves_repository(path):
            warnings.append(f"{path}: skipped: it is a link to a file outside its repository")
        elif text := read_or_warn(path, warnings):
            if main := _main_checkout(folder):  # its file is another version of this one
                found = {other: said for other, said in found.items() if other.parent != main}
            found[path] = text
    return found


def read_or_warn(path: Path, warnings: list[str]) -> str:
    try:
        return read_text(path).strip()
    except PiError as error:
        warnings.append(f"{error.message} (skipped)")
        return ""


def _main_checkout(folder: Path) -> Path | None:
    """If the folder is the top of a linked git worktree, the top of the repository that it belongs to."""
    with suppress(OSError, ValueError):
        own = folder / (folder / ".git").read_text().removeprefix("gitdir:").strip()
        common = (own / (own / "commondir").read_text().strip()).resolve()
        return common.parent if common.name == ".git" else None
    return None


def _leaves_repository(path: Path) -> bool:
    """These files load without trust, so a cloned link must not send the user's keys to a model."""
    if not path.is_symlink():
        return False
    repository = repository_top(path.parent)
    return repository is not None and not path.resolve().is_relative_to(repository)
