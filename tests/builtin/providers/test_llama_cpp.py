"""Against a real server. Opt in with PI_TEST_GGUF, a small chat model, and llama-server on the PATH."""

import json
import os
import socket
import subprocess
import time

import httpx
import pytest

from pi_sdk.messages import text_of
from pi_sdk.providers.failures import is_overflow

GGUF = os.environ.get("PI_TEST_GGUF")
pytestmark = pytest.mark.skipif(not GGUF, reason="PI_TEST_GGUF is not set")
APIS = ["openai-completions", "openai-responses", "anthropic-messages"]


@pytest.fixture(scope="module")
def llama():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = (
        f"llama-server --alias small --host 127.0.0.1 --port {port} -c 2048 -np 1 -t 1 --temp 0 -m".split()
    )
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([*command, GGUF], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as client:
                while client.get(f"{url}/health").status_code != 200:
                    time.sleep(0.1)
            yield url
        finally:
            server.kill()


def last_reply(done):
    events = map(json.loads, done.stdout.splitlines())
    return [event["message"] for event in events if event["type"] == "message_end"][-1]


@pytest.fixture
def ask(pi, llama):
    models = [{"id": api, "api": api, "maxTokens": 24} for api in APIS]
    provider = {"baseUrl": f"{llama}/v1", "apiKey": "none", "models": models}
    (pi.agent_dir / "models.json").write_text(json.dumps({"providers": {"local": provider}}))
    (pi.agent_dir / "settings.json").write_text('{"compaction": {"enabled": false}}')

    def run(api, *args):
        flags = ("--mode", "json", "--no-tools", "--system-prompt", "Answer in one sentence.")
        return last_reply(pi(*flags, "--model", f"local/{api}", *args, code=None))

    return run


def test_the_preset_finds_the_model_and_its_window(pi, llama):
    listed = pi("--list-models", env={"LLAMA_BASE_URL": llama}).stdout
    assert listed.splitlines()[1].split()[:2] == ["llama.cpp", "small"]


def test_one_session_goes_on_through_each_api_that_the_server_speaks(ask):
    prompt_tokens = 0
    for api in APIS:
        reply = ask(api, "-c", "What is the capital of France?")
        assert "Paris" in text_of(reply["content"]), reply
        assert reply["usage"]["input"] + reply["usage"]["cacheRead"] > prompt_tokens
        prompt_tokens = reply["usage"]["input"] + reply["usage"]["cacheRead"]


@pytest.mark.parametrize("api", APIS)
def test_its_refusal_of_a_long_prompt_is_known_for_overflow(ask, api):
    assert is_overflow(ask(api, "word " * 3000), {})
