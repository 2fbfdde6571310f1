import pytest

from pi_sdk import text_of
from tests.support.agent import results
from tests.support.model import call


@pytest.fixture
async def use(open_agent, model):
    """Has the model call a tool, and gives the text that it got back. `use.result` is the whole message."""
    agent = await open_agent(tools=["+grep", "+find", "+ls"])

    async def use(name, /, **arguments):
        model.script = [call(name, **arguments)]
        await agent.prompt("go")
        use.result = results(agent)[-1]
        return text_of(use.result["content"])

    use.agent = agent
    return use
