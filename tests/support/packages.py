"""Making packages of every shape: folders, wheels, npm tarballs and git repositories."""

import io
import json
import os
import shutil
import subprocess
import tarfile
import zipfile

import pytest

GIT_ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")},
}


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def overwrite(file, text):
    """Change a file in the store, where files are read-only."""
    file.parent.mkdir(exist_ok=True)
    file.unlink(missing_ok=True)
    file.write_text(text)


def advisory(name, fixed="1.1.0", ecosystem="PyPI", **fields):
    ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": fixed}]}]
    affected = [{"package": {"ecosystem": ecosystem, "name": name}, "ranges": ranges}]
    return {"id": "PI-1", "summary": "Leaks tokens", "affected": affected} | fields


def skill(name, body="Do it."):
    return {f"skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: About {name}\n---\n{body}\n"}


def extension(tool, answer="'ok'"):
    """The source of an extension with one tool, which returns the expression `answer`."""
    return (
        "from pi_sdk import hookimpl, tool\n\n"
        f'@tool\ndef {tool}() -> str:\n    """Answer."""\n    return str({answer})\n\n'
        f"@hookimpl\ndef pi_tools():\n    return [{tool}]\n"
    )


def bundle(*members):
    return {"pi.toml": f"packages = {json.dumps(list(map(str, members)))}\n"}


def folder(path, files):
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(json.dumps(text) if isinstance(text, dict) else text, newline="")
    return path


def wheel(name, version="1.0.0", files=None, *, requires=(), library=False, tag="py3-none-any", python=""):
    """A wheel's file name and bytes. `files` go into its module's folder."""
    module = name.replace("-", "_")
    info, lines = f"{module}-{version}.dist-info", [f"Requires-Dist: {text}" for text in requires]
    lines += [f"Requires-Python: {python}"] if python else []
    code = f"VERSION = {version!r}\n" if library else extension(module, repr(version))
    content = {f"{module}/{path}": text for path, text in ({"__init__.py": code} | (files or {})).items()}
    content[f"{info}/METADATA"] = "\n".join(
        ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *lines, ""]
    )
    content[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: {tag}\n"
    content[f"{info}/RECORD"] = ""
    if not library:
        content[f"{info}/entry_points.txt"] = f"[pi_host]\n{module} = {module}\n"
    return f"{module}-{version}-{tag}.whl", zipped(content)


def wheel_file(place, *args, **options):
    name, data = wheel(*args, **options)
    place.mkdir(parents=True, exist_ok=True)
    (place / name).write_bytes(data)
    return place / name


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def tarred(files):
    """A value that is a tuple, (tar type, target), makes a link or a special file."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, value in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(value, tuple):
                (member.type, member.linkname), value = value, ""
            member.size = len(value.encode())
            archive.addfile(member, io.BytesIO(value.encode()))
    return data.getvalue()


class Repository:
    def __init__(self, path, url):
        self.path, self.url = path, url
        path.mkdir(parents=True)
        self.git("init", "--initial-branch=main", "--template=")

    def git(self, *args):
        command = ["git", "-C", self.path, *args]
        return subprocess.run(command, env=GIT_ENV, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files, tag=None):
        folder(self.path, files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        if tag:
            self.git("tag", "--force", tag)
        return self

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def at(self, ref):
        return f"git:{self.url}@{ref}"
