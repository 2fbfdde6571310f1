import json

import pytest

from pi_sdk import PiError
from tests.support.agent import write


async def test_two_sessions_that_change_different_keys_keep_both(pi, open_agent):
    path = write(pi.agent_dir / "settings.json", {"someoneElses": [1]})
    first, second = await open_agent(), await open_agent()
    first.workspace.config.change({"retry": {"enabled": False}})
    second.workspace.config.change({"theme": "light"})
    assert json.loads(path.read_text()) == {
        "someoneElses": [1],
        "retry": {"enabled": False},
        "theme": "light",
    }


async def test_a_trailing_comma_is_named_and_the_file_is_untouched(pi, open_agent):
    agent = await open_agent()
    path = write(pi.agent_dir / "settings.json", text := '{\n"theme": "dark",}')
    with pytest.raises(PiError, match=r"settings\.json:2:"):
        agent.workspace.config.change({"theme": "light"})
    assert path.read_text() == text


def test_a_value_of_the_wrong_kind_is_named(pi, model):
    write(pi.agent_dir / "settings.json", {"compaction": {"reserveTokens": "lots"}})
    assert "settings.json: compaction.reserveTokens must be a whole number" in pi("-p", "hi", code=1).stderr


def test_letter_case_does_not_matter_and_a_default_that_is_missing_is_named(pi, model):
    chosen = {"defaultProvider": "Local", "defaultModel": "other", "defaultThinkingLevel": "High"}
    write(pi.agent_dir / "settings.json", chosen | {"budget": {"turns": 9.0}})
    assert pi("-p", "hi").stderr == ""
    assert (model.requests[-1]["model"], model.requests[-1]["reasoning_effort"]) == ("other", "high")
    write(pi.agent_dir / "settings.json", chosen | {"defaultProvider": "gone"})
    assert "The default, gone/other, is not available. Using local/m." in pi("-p", "hi").stderr


def test_a_client_is_told_at_once_why_there_is_no_model(pi):
    write(pi.agent_dir / "models.json", '{"providers": 1}')
    assert "models.json: providers must be an object" in pi("--mode", "rpc").stderr


async def test_pis_older_forms_are_read(pi, open_agent):
    write(pi.home / "old/SKILL.md", "---\ndescription: Old\n---")
    write(pi.agent_dir / "settings.json", {"queueMode": "all", "skills": {"customDirectories": ["~/old"]}})
    workspace = (await open_agent()).workspace
    assert (workspace.settings.steering_mode, list(workspace.library.named["skills"])) == ("all", ["old"])


async def test_null_in_a_packages_settings_means_unset(pi, open_agent):
    write(pi.agent_dir / "settings.json", {"packageConfig": {"a": None, "b": {"x": None, "y": 1}}})
    assert (await open_agent()).workspace.config.written == {"packageConfig": {"b": {"y": 1}}}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"terminal": {"showImages": "no"}}, "terminal.showImages must be true or false"),
        ({"quietStartup": 1}, "quietStartup must be true or false"),
        ({"thinkingBudgets": [1]}, "thinkingBudgets must be an object"),
        ({"retry": {"provider": "fast"}}, "retry.provider must be an object"),
    ],
)
async def test_a_value_of_the_wrong_kind_is_an_error_that_names_it(pi, open_agent, settings, reason):
    path = write(pi.agent_dir / "settings.json", settings)
    with pytest.raises(PiError, match=f"{path}: {reason}"):
        await open_agent()


@pytest.mark.parametrize("images", ["kitty", "iterm2", "auto", False])
async def test_what_pis_schema_allows_for_the_terminal_is_taken(pi, open_agent, images):
    terminal = {"images": images, "imageWidthCells": -1.5, "hyperlinks": "auto", "clearOnShrink": True}
    settings = {"terminal": terminal, "quietStartup": "header", "thinkingBudgets": {"low": 1.5}}
    write(pi.agent_dir / "settings.json", settings)
    assert (await open_agent()).workspace.config.written == settings
