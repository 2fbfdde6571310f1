import json
import random
import subprocess
import time

import psutil
import pytest

from pi_host.modes.rpc.commands import Commands
from tests.support.agent import PRELUDE, lines, of_type, write
from tests.support.model import call


@pytest.fixture
def rpc(pi, model):
    started = []

    def start(*args):
        started.append(process := pi.start("--mode", "rpc", *args, stdin=subprocess.PIPE))
        process.send = lambda **command: print(json.dumps(command), file=process.stdin, flush=True)
        process.next = lambda kind: next(e for e in map(json.loads, process.stdout) if e["type"] == kind)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_a_bad_line_gets_an_error_and_the_process_lives_on(pi, model):
    bad = ["{", "[]", '{"type": 1}', "[" * 100_000, '{"type": "nope"}', '{"type": "prompt", "message": 1}']
    good = '\ufeff{"id": "a", "type": "prompt", "message": "x\u2028y"}\r'
    answers = lines(pi("--mode", "rpc", input="\n".join([*bad, "", good])).stdout)
    assert [each["success"] for each in of_type(answers, "response")] == [False] * len(bad) + [True]
    assert answers[-1]["type"] == "agent_settled" and model.sent("user") == ["x\u2028y"]


def test_every_command_is_answered_whatever_its_fields_hold(pi, model):
    dice = random.Random(1)
    names = [name for name in vars(Commands) if name not in ("bash", "export_html")]
    fields = (
        "message images streamingBehavior provider modelId level mode enabled entryId targetId since name"
    )
    fields += " label sessionPath parentSession customInstructions summarize"
    values = [None, "", "x", "a/\0", "\ud800", 0, True, [], [1], {}, "steer"]
    commands = [
        {"id": n, "type": dice.choice(names), **{f: dice.choice(values) for f in fields.split()}}
        for n in range(1500)
    ]
    done = pi("--mode", "rpc", "--no-session", input="\n".join(map(json.dumps, commands)))
    answers = of_type(lines(done.stdout), "response")
    assert sorted(each["id"] for each in answers) == list(range(1500))
    assert not {each["error"] for each in answers if "Error:" in each.get("error", "")}


def test_an_extension_asks_the_client_and_its_print_stays_off_stdout(pi, model, rpc):
    code = """
@tool
async def ask(ctx) -> str:
    "Ask."
    print("stray"); os.write(1, b"raw\\n"); os.system("echo child")
    return await ctx.ui.select("Which?", ["a", "b"])
"""
    model.script.append(call("ask"))
    process = rpc("-e", write(pi.home / "asking.py", PRELUDE + code))
    process.send(type="prompt", message="go")
    request = process.next("extension_ui_request")
    assert (request["method"], request["options"]) == ("select", ["a", "b"])
    process.send(type="extension_ui_response", id=request["id"], value="b")
    process.next("agent_settled")
    assert model.sent("tool") == ["b"]
    assert sorted(process.communicate("")[1].split()) == ["child", "raw", "stray"]


def test_a_slow_reader_slows_the_run_and_memory_stays_flat(model, rpc):
    process = rpc()
    process.send(type="bash", command="yes | head -c 2000000000")
    process.next("bash_execution_update")
    time.sleep(0.3)
    before = psutil.Process(process.pid).memory_info().rss
    time.sleep(1)
    assert psutil.Process(process.pid).memory_info().rss - before < 2 << 20
    process.send(type="abort_bash")
    assert process.next("response")["success"]


def test_a_burst_of_commands_is_taken_in_order_even_past_a_slow_hook(pi, model):
    slow = write(
        pi.home / "slow.py", PRELUDE + "@hookimpl\nasync def pi_input():\n    await asyncio.sleep(0.05)"
    )
    commands = [{"type": "prompt", "message": str(n), "streamingBehavior": "followUp"} for n in range(20)]
    pi("--mode", "rpc", "-e", slow, input="\n".join(map(json.dumps, commands)))
    assert model.sent("user") == [str(n) for n in range(20)]


def test_a_start_that_fails_while_commands_arrive_says_only_why(pi, model):
    write(pi.home / ".pi/agent/policy.json", '{"settings": {"allowedModels": []}}')
    for _ in range(6):  # the reader is in another thread, and may be anywhere
        said = pi("--mode", "rpc", "--model", "local/m", input="\n" * 50_000, code=1).stderr
        assert said.startswith("error: local/m is refused") and said.count("\n") == 1
