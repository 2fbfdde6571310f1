"""A folder of wheels, laid out as an index so that uv and the host read it like any other."""

import html
from contextlib import suppress
from pathlib import Path

from packaging.utils import parse_sdist_filename, parse_wheel_filename


def write_pages(folder: Path, into: Path) -> bool:
    """Write an index's pages for a folder of wheels.

    Return False if it holds none, or is an index already.
    """
    links: dict[str, list[str]] = {}
    for file in sorted(folder.iterdir()) if folder.is_dir() else ():
        with suppress(ValueError):
            name = (parse_wheel_filename if file.suffix == ".whl" else parse_sdist_filename)(file.name)[0]
            links.setdefault(name, []).append(f'<a href="{file.as_uri()}">{html.escape(file.name)}</a>')
    if not links or any(folder.glob("*/index.html")):
        return False
    for project, anchors in links.items():
        (into / project).mkdir(parents=True)
        (into / project / "index.html").write_text("\n".join(anchors), "utf-8")
    return True
