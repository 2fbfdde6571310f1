import os
import zipfile
from pathlib import Path

import pytest

from tests.support.packages import extension, folder, skill


def packed(user, *args):
    path = Path(user("pack", *args).stdout.strip())
    with zipfile.ZipFile(path) as archive:
        return path, {name.partition("/")[2] for name in archive.namelist() if ".dist-info" not in name}


@pytest.mark.parametrize("kind", ["extension", "skill"])
def test_the_same_files_give_the_same_bytes_wherever_and_whenever(user, kind):
    user("new", "one/demo", "-k", kind), user("new", "two/demo", "-k", kind)
    for path in (user.cwd / "two").rglob("*"):
        os.utime(path, (1e9, 1e9))
        path.chmod(0o700 if path.is_dir() else 0o600)
    (one, _), (two, _) = packed(user, "one/demo"), packed(user, "two/demo")
    assert one.parent == user.cwd / "one/demo/dist" and one.read_bytes() == two.read_bytes()


def test_a_folder_of_skills_becomes_a_wheel_that_runs_no_code(user):
    files = skill("a") | {
        "skills/a/run.sh": "true",
        "skills/a/.env": "A=1",
        "skills/a/x.log": "",
        "notes.txt": "",
    }
    top = folder(user.cwd / "My Skills", files | {".gitignore": "*.log", "README.md": "\ufeff# Mine\r\n"})
    (top / "skills/a/run.sh").chmod(0o755)
    path, names = packed(user, top, "--version", "v2.0")
    assert path.name == "my_skills-2.0-py3-none-any.whl"
    assert names == {"__init__.py", "skills/a/SKILL.md", "skills/a/run.sh"}
    user.install(path)
    package = user.loaded()["my-skills"]
    assert not package.modules and os.access(package.root / "skills/a/run.sh", os.X_OK)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"SKILL.md": "x", "more/a.md": "x"}, {"skills/demo/SKILL.md", "skills/demo/more/a.md"}),
        ({"a/SKILL.md": "x", "CHANGES.md": "x"}, {"skills/a/SKILL.md"}),
        ({"extensions/a.py": extension("a"), "pi.toml": ""}, {"extensions/a.py", "pi.toml"}),
        (
            {
                "package.json": {"pi": {"prompts": ["p", "!no.md"]}, "files": ["lib"]},
                "p/a.md": "",
                "p/no.md": "",
                "lib/x": "",
            },
            {"prompts/a.md", "lib/x"},
        ),
    ],
)
def test_each_shape_of_folder_is_laid_out_where_the_host_reads(user, files, expected):
    assert packed(user, folder(user.cwd / "demo", files))[1] == expected | {"__init__.py"}


def test_secrets_and_files_from_outside_are_refused(user):
    top = folder(user.cwd / "demo", skill("a"))
    user("keygen", top / "skills/a/key")
    assert "skills/a/key:1: a private key" in user("pack", top, code=1).stderr and not (top / "dist").exists()
    user("pack", top, "--allow-secrets")
    (top / "skills/a/link").symlink_to(folder(user.cwd, {"private": "x"}) / "private")
    assert "leads outside" in user("pack", top, code=1).stderr


def test_a_signature_outlives_a_repack_only_if_the_bytes_do(user):
    top = folder(user.cwd / "demo", skill("a"))
    signature = Path(f"{packed(user, top)[0]}.sigstore.json")
    signature.write_text("{}")
    user("pack", top)
    assert signature.exists()
    user("pack", folder(top, skill("b")))
    assert not signature.exists()


@pytest.mark.parametrize(
    "about",
    [
        {"package.json": {"name": "@acme/kit", "version": "2.0"}},
        {"pyproject.toml": 'project = {name = "acme.kit", version = "2.0"}'},
    ],
)
def test_a_folder_is_named_by_the_file_that_describes_it(user, about):
    assert packed(user, folder(user.cwd, skill("a") | about))[0].name == "acme_kit-2.0-py3-none-any.whl"
