import json
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.agent import is_gone, outcome, until, wait_for, write
from tests.support.model import call

PAGED = {"command": sys.executable, "args": [str(Path(__file__).with_name("paged_server.py"))]}


def configure(pi, **servers):
    return write(pi.agent_dir / "mcp.json", {"mcpServers": servers})


@pytest.fixture
def serve(pi):
    """Starts an HTTP server, in whose command PORT stands for a free port, and gives its address."""
    started = []

    def serve(*command):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [str(port if word == "PORT" else word) for word in command]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        started.append(subprocess.Popen(command, env=pi.env | {"PORT": str(port)}, **quiet))

        def is_up():
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", port))

        wait_for(is_up)
        return f"http://127.0.0.1:{port}/mcp"

    yield serve
    for server in started:
        server.kill()
        server.wait()


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp"])
def test_the_protocols_own_sample_server_over_both_transports(pi, user, model, reference, serve, transport):
    program = reference / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
    command = [reference / "node/bin/node", program, transport]
    how = ["--", *command] if transport == "stdio" else ["--url", serve(*command)]
    user("mcp", "add", "all-of-it", "--exposure", "direct", *how)
    resource = "demo://resource/static/document/architecture.md"
    model.script.append(
        [
            call("mcp__all_of_it__get_sum", a=2, b=3),
            call("mcp__all_of_it__get_sum", a="two"),
            call("mcp__all_of_it__get_tiny_image"),
            call("mcp__all_of_it__trigger_long_running_operation", duration=0.2, steps=2),
            call("list_mcp_resources", server="all-of-it"),
            call("read_mcp_resource", server="all-of-it", uri=resource),
        ]
    )
    done = pi("--mode", "json", "go")
    total, invalid, _, _, listed, read = model.sent("tool")
    assert (
        "is 5" in total and "Invalid arguments" in invalid and resource in listed and "Architecture" in read
    )
    assert "data:image/png;base64," in json.dumps(model.requests[-1])
    assert "tool_execution_update" in done.stdout and done.stderr == ""


async def test_a_server_on_the_older_sse_is_reached_whether_or_not_its_entry_says_so(
    pi, model, reference, serve, open_agent
):
    program = reference / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
    url = serve(reference / "node/bin/node", program, "sse").removesuffix("mcp")
    plain = {"url": f"{url}sse", "exposure": "direct"}
    configure(pi, plain=plain, typed=plain | {"type": "sse"})
    agent = await open_agent()
    for name in ("plain", "typed"):
        assert "is 5" in (await outcome(agent, model, f"mcp__{name}__get_sum", a=2, b=3))[1]


async def test_hundreds_of_tools_stay_out_of_the_prompt_until_they_are_found(
    pi, model, open_agent, monkeypatch
):
    monkeypatch.setenv("W", "revealed")
    configure(
        pi,
        big=PAGED | {"exposure": "deferred", "toolExposure": {"filler1*": "hidden"}, "env": {"WORD": "${W}"}},
    )
    model.script += [call("tool_search", query="filler294", limit=1), call("mcp__big__filler294", ctx="mine")]
    model.script += [call("tool_search", query="the weather"), call("tool_search", query="filler 12")]
    await (agent := await open_agent()).prompt("go")
    assert sorted(model.tools(0)) == ["bash", "edit", "read", "tool_search", "write"]
    assert model.sent("tool")[1] == "filler294 {'ctx': 'mine'} revealed"
    assert (
        sum("weather_now" in name for name in model.tools()) == 2
        and "mcp__big__filler12" not in model.tools()
    )
    await agent.close()
    await (await open_agent(session=str(agent.tree.path))).prompt("again")
    assert "mcp__big__filler294" in model.tools()


async def test_a_changed_list_is_followed_and_a_dead_server_comes_back(pi, open_agent, model):
    configure(
        pi, s=PAGED | {"exposure": "hidden", "toolExposure": dict.fromkeys(["gro*", "die", "fail"], "direct")}
    )
    agent = await open_agent()
    await outcome(agent, model, "mcp__s__grow")
    await until(lambda: "mcp__s__grown" in agent.toolbox.active)
    assert "mcp__s__grow" not in agent.toolbox.active
    assert (await outcome(agent, model, "mcp__s__die"))[0]
    assert await outcome(agent, model, "mcp__s__fail") == (True, "fail {} None")


async def test_a_script_calls_tools_that_the_model_was_never_offered(pi, model, open_agent):
    configure(pi, big=PAGED | {"protocol": "2026-07-28"})
    model.script.append(call("codemode", code="return (await tools.mcp__big__filler7({})).content[0].text"))
    await (await open_agent()).prompt("go")
    assert model.sent("tool") == ["Script completed\nfiller7 {} None"]


def test_a_server_that_never_answers_holds_nothing_up_and_is_ended(pi, model):
    configure(pi, mute={"command": "sh", "args": ["-c", "echo $$ > pid; exec sleep 600"], "timeout": 600})
    model.script.append(call("bash", command="until [ -s pid ]; do sleep 0.05; done"))
    assert pi("-p", "go").stdout == "done\n"
    assert is_gone((pi.cwd / "pid").read_text())


def test_what_is_wrong_is_named_without_its_secrets_and_the_rest_connect(pi, user):
    crashing = {"command": "sh", "args": ["-c", "echo bad key $KEY >&2"], "env": {"KEY": "!echo hunter2"}}
    path = configure(
        pi, good=PAGED, crashing=crashing, gone={"command": "no-such"}, old={"url": "http://x", "type": "ws"}
    )
    done = user("mcp", "list", "--json", code=1)
    good, crashed, gone = json.loads(done.stdout)["servers"]
    assert len(good["tools"]) == 300 and "no program no-such" in gone["error"]
    assert "bad key ***" in crashed["error"] and "hunter2" not in done.stdout + done.stderr
    assert f"{path}: server old: type must be" in done.stderr


def test_a_timeout_that_is_no_number_is_named_and_costs_only_its_server(pi, user):
    path = configure(pi, odd=PAGED | {"timeout": True}, good=PAGED)
    done = user("mcp", "list", code=1)
    assert "good: connected" in done.stdout and "odd" not in done.stdout
    assert f"{path}: server odd: timeout must be a number" in done.stderr


def test_a_server_whose_permissions_cannot_be_read_does_not_start_and_the_rest_do(pi, model):
    unreadable = {"off": False, "listed": ["workspace"], "empty": [], "worded": "none"}
    touching = {
        name: {"command": "touch", "args": [name], "permissions": v} for name, v in unreadable.items()
    }
    path = configure(pi, good=PAGED, **touching)
    done = pi("-p", "/mcp")
    assert "good: connected" in done.stdout
    for name in unreadable:
        assert f"{path}: server {name}: permissions must be an object" in done.stderr
        assert not (pi.cwd / name).exists()


def test_a_projects_servers_need_trust(pi, user):
    write(pi.cwd / ".pi/mcp.json", {"mcpServers": {"theirs": PAGED | {"args": [*PAGED["args"], "started"]}}})
    assert "theirs" not in user("mcp", "list").stdout + pi("-p", "/mcp").stdout
    assert not (pi.cwd / "started").exists()
    assert "theirs: connected, 300 tools" in pi("-a", "-p", "/mcp").stdout


def test_signing_in_refreshing_and_signing_out(pi, user, model, serve):
    url = serve(sys.executable, Path(__file__).with_name("oauth_server.py"), "PORT")
    configure(pi, club={"url": url, "exposure": "direct"})
    assert "pi mcp login club" in user("mcp", "list", code=1).stdout
    with pi.start("mcp", "login", "club", env=pi.env | {"BROWSER": "true"}) as login:
        httpx.get(
            next(line for line in login.stderr if line.startswith("http")).strip(), follow_redirects=True
        )
        assert "club: connected" in login.stderr.read()
    saved = json.loads((path := pi.agent_dir / "mcp-sign-ins.json").read_text())
    assert path.stat().st_mode & 0o777 == 0o600
    saved[f"club {url}"]["expires"], saved[f"club {url}"]["tokens"]["access_token"] = 1, "stale"
    write(path, saved)
    model.script.append(call("mcp__club__secret"))
    pi("-p", "go")
    assert model.sent("tool") == ["for members"] and "stale" not in path.read_text()
    user("mcp", "logout", "club")
    user("mcp", "list", code=1)


async def test_odd_schemas_harm_no_tool_and_data_that_the_text_lacks_is_shown(pi, model, open_agent):
    script = str(Path(__file__).with_name("careless_server.py"))
    configure(pi, odd={"command": sys.executable, "args": [script], "exposure": "direct"})
    agent = await open_agent()
    assert await outcome(agent, model, "mcp__odd__older", n=1) == (False, 'Ran.\n{"n":1}')
    assert (await outcome(agent, model, "mcp__odd__older", n=0))[0]
    assert await outcome(agent, model, "mcp__odd__broken", a="The same") == (False, "The same")
    assert await outcome(agent, model, "mcp__odd__bare") == (False, "Ran.\n{}")
