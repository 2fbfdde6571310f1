"""The commands that make a package: new, rehearse, check and pack."""

import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from pi_host.authoring.scaffold import KINDS, scaffold
from pi_host.cli.output import note, result, result_json
from pi_host.cli.packages.options import json_option
from pi_sdk.errors import PiError
from pi_sdk.files import parse_json, write_atomically

_OTHER_NAMES = {
    **dict.fromkeys(["tool", "tools", "python"], "extension"),
    **dict.fromkeys(["ts", "js", "javascript"], "typescript"),
}
secrets_option = click.option("--allow-secrets", is_flag=True, help="What looks like a secret is not one.")


class Kind(click.Choice[str]):
    """A kind of package, also in the plural or by another common name."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        word = str(value).lower()
        names = {f"{kind}s": kind for kind in self.choices} | _OTHER_NAMES
        return super().convert(names[word] if names.get(word) in self.choices else word, param, ctx)


@click.command("new")
@click.argument("name", type=click.Path(file_okay=False, path_type=Path))
@click.option("-k", "--kind", type=Kind(KINDS), default="extension", show_default=True)
def new_command(name: Path, kind: str) -> None:
    """Start a package in the folder NAME, with a passing test and a release workflow."""
    folder = name if name.name not in ("", "..") else name.resolve()
    result("\n".join(map(str, scaffold(folder, kind))))
    test = "npm test" if kind == "typescript" else "pytest"
    note(f"\nNext, in {name}: `{test}` tests it, `pi -e .` tries it, and `pi publish` shares it.")


@click.command("rehearse")
@click.argument("path", default=".", type=click.Path(exists=True, resolve_path=True, path_type=Path))
def rehearse_command(path: Path) -> None:
    """Run the package at PATH against a scripted model, for a test. JSON goes in, and JSON comes out.

    \b
    echo '{"prompts": ["Hi"], "script": [{"call": "greet", "arguments": {"name": "you"}}]}' | pi rehearse
    """
    from pi_host.authoring.rehearsal import rehearse

    if sys.stdin.isatty():
        raise PiError("the prompts and the script come on stdin", "`pi rehearse --help` has an example.")
    result_json(rehearse(path, parse_json(sys.stdin.read().removeprefix("\ufeff"), Path("stdin"))))


@click.command("check")
@click.argument("path", default=".", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--write-permissions", is_flag=True, help="First add to pi.toml what the code is seen to need.")
@json_option
def check_command(path: Path, strict: bool, write_permissions: bool, as_json: bool) -> None:
    """Find what would fail for users of the folder or wheel at PATH. This builds and imports it."""
    from pi_host.authoring.check import check

    if write_permissions:
        from pi_host.authoring.declaring import declare_permissions

        note("\n".join(declare_permissions(path)))
    report = check(path)
    ok = not report.problems if strict else report.ok
    if as_json:
        result_json({"ok": ok} | {key: value for key, value in asdict(report).items() if key != "folders"})
    else:
        for problem in report.problems:
            result(f"{problem.level}: {problem.message}")
        if ok:
            contents = "".join(f"\n  {kind}: {', '.join(names)}" for kind, names in report.contents.items())
            result(f"{report.name} {report.version} is ready to publish.{contents}")
    click.get_current_context().exit(not ok)


@click.command("pack")
@click.argument(
    "folder", default=".", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
)
@click.option("-o", "--out", type=click.Path(file_okay=False, path_type=Path), help="[default: FOLDER/dist]")
@click.option("--name", help="For a folder with no pyproject.toml. [default: package.json's, or its own]")
@click.option("--version", help="For a folder with no pyproject.toml. [default: package.json's, or 0.1.0]")
@secrets_option
def pack_command(folder: Path, out: Path | None, allow_secrets: bool, **about: str | None) -> None:
    """Build a wheel. The same files always give the same bytes."""
    from pi_host.authoring.pack import contents_in_words

    wheel = pack(folder, out, allow_secrets, **about)
    result(str(wheel))
    note(contents_in_words(wheel))


def pack(folder: Path, out: Path | None, allow_secrets: bool, **about: str | None) -> Path:
    from pi_host.authoring.pack import build, refuse_differences
    from pi_host.authoring.secrets import refuse_secrets

    with tempfile.TemporaryDirectory() as scratch:
        wheel = build(folder, Path(scratch), **about)
        refuse_differences(folder, wheel)
        if not allow_secrets:
            refuse_secrets(wheel)
        target, data = (out or folder / "dist") / wheel.name, wheel.read_bytes()
    if target.exists() and target.read_bytes() != data:
        Path(f"{target}.sigstore.json").unlink(missing_ok=True)  # it signs bytes that are gone
    write_atomically(target, data)
    return target
