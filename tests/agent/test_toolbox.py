import pytest

from pi_sdk import tool
from tests.support.agent import plugin


@tool
def extra() -> str:
    """Something more."""
    return ""


@pytest.mark.parametrize(
    ("options", "offered"),
    [
        ({}, "bash edit extra read write"),
        ({"tools": ["read", "grep"]}, "grep read"),
        ({"tools": ["+ls", "-bash"]}, "edit extra ls read write"),
        ({"exclude_tools": ["e*"]}, "bash read write"),
        ({"no_builtin_tools": True}, "extra"),
        ({"no_tools": True}, ""),
        ({"settings": {"defaultTools": ["read"]}}, "extra read"),
    ],
)
async def test_flags_and_settings_choose_the_tools(open_agent, model, options, offered):
    await (await open_agent(plugin(extra), **options)).prompt("hi")
    assert sorted(model.tools()) == offered.split()
