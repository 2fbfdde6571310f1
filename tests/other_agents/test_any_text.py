"""What holds for any text that a package has, and any settings that a user has."""

import json
import random
import tomllib

import pytest
import yaml

from tests.other_agents.test_writing import THEIRS
from tests.other_agents.writing import EVERY, plugin, tree
from tests.support.packages import folder

PIECES = [
    *(
        "Go",
        " ",
        "\n",
        "\n\n",
        "\t",
        "é😀",
        "---",
        "\n---\n",
        ": ",
        "#",
        "- ",
        "[",
        "]",
        "{",
        "}",
        "*",
        "&a",
        "|",
    ),
    *("'", '"', "'''", '"""', "\\", "\\u", "`", "```", "true", "007", "~", "\x7f", "\x1b", "\x85", "\u2028"),
    *("$1", "$0", "$99", "$@", "$ARGUMENTS", "$ARGUMENTS[1]", "${1:-x}", "${@:2}", "{{args}}", "@a", "@{a}"),
    *("!`date`", "!{date}", "${CLAUDE_PLUGIN_ROOT}", "${CLAUDE_SKILL_DIR}"),
]
FIELDS = ("name", "description", "argument-hint", "arguments", "tools", "model", "license")


def texts(chance, count):
    """A plugin with this many skills, commands and subagents, of odd pieces."""

    def odd(most):
        return "".join(chance.choices(PIECES, k=chance.randint(0, most)))

    def page():
        fields = {"description": json.dumps(f"It {odd(4)}")}
        for key in chance.sample(FIELDS, 2):
            fields[key] = chance.choice([odd(3), json.dumps(odd(3)), json.dumps([odd(2)]), "{a: b}"])
        return "---\n" + "".join(f"{key}: {value}\n" for key, value in fields.items()) + f"---\n{odd(10)}\n"

    places = ("skills/s{}/SKILL.md", "commands/c{}.md", "agents/a{}.md")
    return plugin() | {place.format(number): page() for place in places for number in range(count)}


def install(user, files, code=0):
    kit = folder(user.home.parent / "kit", files)
    return user("install", "--yes", "-l", "--for", EVERY, kit, code=code)


def test_any_text_is_written_validly_once_and_alike_from_windows_and_then_taken_back(user):
    files = texts(random.Random(8), 12)
    before = tree(folder(user.cwd, THEIRS))
    install(user, files)
    written = tree(user.cwd, times=True)
    ours = {name: each for name, (each, *_) in tree(user.cwd).items() if each and name not in before}
    assert len(ours) > 150
    for name, content in ours.items():
        if name.endswith(".toml"):
            assert tomllib.loads(content.decode())["description"], name
        elif content.startswith(b"---\n") and not name.startswith(".cursor/commands"):  # those have no fields
            assert yaml.load(content.decode().split("\n---\n")[0], yaml.BaseLoader)["description"], name
    user.install()
    assert tree(user.cwd, times=True) == written

    pages = {name: text for name, text in files.items() if name.startswith(("commands", "agents"))}
    install(user, {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in pages.items()})
    assert {name: (user.cwd / name).read_bytes() for name in ours} == ours
    user("remove", "-l", "kit")
    assert tree(user.cwd) == before


@pytest.mark.parametrize("seed", range(6))
def test_damaged_settings_are_named_or_written_to_and_come_back_as_they_were(user, seed):
    chance = random.Random(seed)

    def damaged(text):
        start = chance.randrange(len(text))
        other = chance.choice(["", "\0", "\r", "//", ",", "null", "[]", " ", "\n", "\ufeff"])
        return text[:start] + other + text[start + chance.choice([0, 0, 1, 2, 99]) :]

    theirs = {name: damaged(text) for name, text in THEIRS.items() if "mcp" in text or "hooks" in text}
    before = tree(folder(user.cwd, theirs))
    said = install(user, plugin(), code=None).stderr
    for name in theirs:
        assert b"pi-host" in (user.cwd / name).read_bytes() or name in said
    user("remove", "-l", "kit")
    assert tree(user.cwd) == before
