import re
from pathlib import Path

import pytest

from pi_host.resources.themes import ROLES, read_theme
from pi_sdk import PiError
from tests.support.agent import write


def theme(path, color, **more):
    return write(path / "t.json", {"name": "t", "colors": dict.fromkeys(ROLES, color), **more})


@pytest.mark.parametrize(
    ("color", "read"),
    [("#0AF", "#0af"), (39, 39), ("", ""), ("b", "#112233"), ("oklch(62.8% 0.2577 29.23)", "#ff0000")],
)
def test_every_form_of_colour(tmp_path, color, read):
    colors = read_theme(theme(tmp_path, color, vars={"a": "#112233", "b": "a"}))["colors"]
    assert colors["accent"] == colors["thinkingMax"] == read


@pytest.mark.parametrize("color", ["red;}", 256, True, "loop", "oklch(1deg 2deg 3%)"])
def test_what_is_no_colour_is_refused_with_the_file(tmp_path, color):
    with pytest.raises(PiError, match=r"t\.json: "):
        read_theme(theme(tmp_path, color, vars={"loop": "loop"}))


@pytest.mark.parametrize("name", ["dark", "light"])
def test_pis_own_themes_get_the_colours_that_pi_gives_them(node, name):
    path, theirs = node(
        """
        const folder = `${dist}/modes/interactive/theme`;
        const { getResolvedThemeColors } = await import(`${folder}/theme.js`);
        console.log(JSON.stringify([`${folder}/${input}.json`, getResolvedThemeColors(input)]));
        """,
        name,
    )
    ours = read_theme(Path(path))["colors"]
    for role in filter(ours.get, ROLES):
        channels = zip(*(re.findall(r"\w\w", color) for color in (ours[role], theirs[role])), strict=True)
        assert all(abs(int(a, 16) - int(b, 16)) <= 2 for a, b in channels), role
