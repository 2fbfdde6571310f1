"""Published packages do one piece of their work, in Pi and here. docs/typescript.md says how to run this.

These come from git, and the rest from npm:

    MasuRii/pi-permission-system cedd6d7    MasuRii/pi-tool-display caf65f2    arpagon/pi-rewind 91611ad
    sting8k/pi-vcc 2b3e7f7                  jayzeng/pi-memory 8507d0d          edlsh/pi-ask-user 2de7e14
    ghoseb/pi-askuserquestion f8a7c69       melihmucuk/pi-crew c0631a3         nicobailon/pi-intercom 089b631
"""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from pi_sdk import text_of
from tests.support.agent import of_type, wait_for, write
from tests.support.model import call
from tests.support.node import Rpc
from tests.support.packages import folder
from tests.support.terminal import Tmux

HOMES = Path(os.environ.get("PI_ECOSYSTEM", "/nonexistent"))
pytestmark = [
    pytest.mark.skipif(not HOMES.is_dir(), reason="PI_ECOSYSTEM is not set"),
    pytest.mark.skipif(len(socket.if_nameindex()) > 1, reason="strangers' code gets no network but loopback"),
]
PAGE = "<html><title>Owls</title><body><article>" + "<p>Owls hunt at night, and by ear.</p>" * 30
# Ids, times, the numbers of processes, and names made by chance.
VARYING = r"(pi-processes-|proc_|owl-)[\w.-]+|(?<=\()[\w-]{10}(?=\))|[\w-]*\d[\w.-]*|[\w-]+\.md"
URL = "http://127.0.0.1:11434"
# What the user says, what the model does, and words that must come of it. `...` is to wait for
# what was started in the background.
WORK = {
    "@aliou/pi-processes": (
        ["go"],
        [call("process", action="start", name="nap", command="sleep 9"), call("process", action="list")],
        "nap",
    ),
    "@ollama/pi-web-search": (["go"], [call("web_search", query="owls")], "Owls hunt"),
    "@tintinweb/pi-subagents": (
        ["go"],
        [
            call(
                "Agent", prompt="p", description="d", subagent_type="general-purpose", run_in_background=False
            ),
            "the child's word",
        ],
        "the child's word",
    ),
    "pi-btw": (["go", "/btw --save why"], ["done", "an aside"], "an aside"),
    "pi-lens": (["go"], [call("read_symbol", path="a.ts", symbol="twice")], "n * 2"),
    "pi-mcp-adapter": (["go"], [call("mcp", tool="all_echo", args={"message": "hi"})], "Echo: hi"),
    "pi-mermaid": (["```mermaid\ngraph LR\nA --> B\n```"], [], "┌"),
    "pi-plan-mode": (
        ["/plan", "go"],
        [call("edit", path="a.ts", edits=[{"oldText": "2", "newText": "3"}])],
        "can only edit the plan",
    ),
    "pi-prompt-template-model": (["/quick owls"], [], "other"),
    "pi-subagents": (
        ["go"],
        [call("subagent", agent="delegate", task="t", **{"async": False}), "the child's word"],
        "the child's word",
    ),
    "pi-web-access": (["go"], [call("fetch_content", url=f"{URL}/owls")], "Owls hunt"),
    "@juicesharp/rpiv-todo": (
        ["go", "/todos"],
        [call("todo", action="create", subject="feed owls"), call("todo", action="list")],
        "feed owls",
    ),
    "pi-aliases": (
        ["go", "/clear", "again"],
        [call("bash", command="echo old"), "done", call("bash", command="echo new")],
        "new",
    ),
    "pi-memory": (
        ["go"],
        [
            call("memory_write", target="long_term", content="Owls hunt"),
            call("memory_read", target="long_term"),
        ],
        "From before",
    ),
    "pi-permission-system": (
        ["go"],
        [call("read", path="a.ts"), call("bash", command="touch x"), call("bash", command="echo asked")],
        "touch x",
    ),
    "pi-rewind": (
        ["go", "/rewind", "look"],
        [call("bash", command="echo spoilt > a.ts"), "done", call("read", path="a.ts")],
        "n * 2",
    ),
    "pi-vcc": (
        ["owls hunt", "by ear", "/pi-vcc", "recall"],
        ["one", "two", call("vcc_recall", query="owls")],
        "owls hunt",
    ),
    "@baochunli/pi-collaborating-agents": (
        ["go"],
        [call("agent_message", action="reserve", paths=["a.ts"], reason="owls")],
        "Reserved a.ts",
    ),
    "@juicesharp/rpiv-advisor": (["go"], [call("advisor"), "hunt by ear"], "hunt by ear"),
    "@samfp/pi-memory": (
        ["go"],
        [
            call("memory_remember", type="fact", key="pref.bird", value="owl"),
            call("memory_search", query="bird"),
        ],
        "pref.bird: owl",
    ),
    "pi-crew": (
        ["go", ...],
        [call("crew_spawn", subagent="owl", task="t"), *["the child's word"] * 2],
        "the child's word",
    ),
    "pi-intercom": (
        ["go"],
        [call("intercom", action="status"), call("intercom", action="send", to="nobody", message="hi")],
        "Connected: Yes",
    ),
    "pi-markdown-preview": (
        ["go"],
        [
            call("preview_export", format="html", markdown="# Owls", outputPath="owls.html"),
            call("bash", command="grep -o '>Owls</h1>' owls.html"),
        ],
        ">Owls</h1>",
    ),
    "pi-schedule-prompt": (
        ["go", ...],
        [call("schedule_prompt", action="add", name="owls", type="once", schedule="+2s", prompt="feed owls")],
        "feed owls",
    ),
}
# The user's answers to dialogs. A number is the place of an option.
ANSWERS = {"pi-permission-system": [0], "pi-rewind": [-1, 1]}
QUESTION = {
    "question": "Which bird?",
    "header": "Bird",
    "options": [{"label": each, "description": "a bird"} for each in ("Owl", "Wren")],
}
# In a terminal: what the model does, and the steps. Each is something to do, or to wait for.
ON_SCREEN = {
    "@juicesharp/rpiv-ask-user-question": (
        [call("ask_user_question", questions=[QUESTION])],
        [
            ("enter", "go"),
            ("shows", "Type something"),
            ("press", "Down"),
            ("press", "Enter"),
            ("shows", "all done"),
        ],
    ),
    "@juicesharp/rpiv-todo": (
        [call("todo", action="create", subject="feed owls")],
        [("enter", "go"), ("shows", "Todos (0/1)"), ("shows", "all done")],
    ),
    "@ineersa/my-pi-themes": ([], [("enter", "go"), ("shows", "all done"), ("coloured", "48;2;59;66;82")]),
    "amp-themes": (
        [call("bash", command="echo $((6 * 7))")],
        [
            ("shows", "╭"),
            ("type", "go"),
            ("shows", "│go"),
            ("press", "Enter"),
            ("shows", "all done"),
            ("shows", "42"),
            ("type", "/"),
            ("shows", "Command Palette"),
            ("press", "Escape"),
            ("hides", "Command Palette"),
            ("theme", "amp-light"),
        ],
    ),
    "pi-ask-user": (
        [call("ask_user", question="Which bird?", options=[{"title": "Owl"}, {"title": "Wren"}])],
        [
            ("enter", "go"),
            ("shows", "2. Wren"),
            ("press", "M-o"),
            ("hides", "2. Wren"),
            ("press", "M-o"),
            ("shows", "2. Wren"),
            ("press", "Down"),
            ("press", "Enter"),
            ("shows", "all done"),
        ],
    ),
    "pi-sync-system-theme": (
        [],
        [("theme", "light")],
    ),
    "pi-askuserquestion": (
        [call("ask_user_question", questions=[QUESTION | {"multiSelect": False}])],
        [("enter", "go"), ("shows", "2. Wren"), ("press", "Down"), ("press", "Enter"), ("shows", "all done")],
    ),
    "pi-schedule-prompt": (
        [
            call(
                "schedule_prompt",
                action="add",
                name="owls",
                type="interval",
                schedule="1h",
                prompt="feed owls",
            )
        ],
        [
            ("enter", "go"),
            ("shows", "all done"),
            ("enter", "/schedule-prompt"),
            ("shows", "Settings"),
            ("press", "Enter"),
            ("shows", "toggle"),
            ("press", "q"),
            ("hides", "toggle"),
        ],
    ),
    "pi-tool-display": (
        [call("edit", path="a.ts", edits=[{"oldText": "2", "newText": "3"}]), call("read", path="a.ts")],
        [("enter", "go"), ("shows", "all done"), ("shows", "↳ diff • +1 • -1"), ("shows", "n * 3")],
    ),
}
SETTINGS = {
    "@ineersa/my-pi-themes": {"theme": "nord"},
    "amp-themes": {"theme": "amp-dark"},
    "pi-sync-system-theme": {"theme": "dark"},
    "pi-vcc": {"compaction": {"keepRecentTokens": 1}},
}
# These are told at install that they cannot work confined, with these words.
NEED_FULL_ACCESS = {
    "amp-themes": "replaces the agent's own bash",
    "pi-intercom": "uses the socket",
    "pi-mcp-adapter": "manages your mcp.json",
    "pi-tool-display": "replaces the agent's own bash",
}
# One has no code, and so no proposal. The other has a grave finding, in a dependency.
ENTER_IS_NO = ("@ineersa/my-pi-themes", "pi-markdown-preview")
# What the user allows when asked, since the package computes the address.
ASKED_FOR = {"pi-web-access": "network=127.0.0.1:11434"}
ACCESS = pytest.mark.parametrize("access", ["full", "proposed"])


class Site(BaseHTTPRequestHandler):
    def do_GET(self, body=PAGE):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        self.do_GET(json.dumps({"results": [{"title": "Owls", "url": URL, "content": "Owls hunt"}]}))


@pytest.fixture
def scene(pi, reference, name):
    everything = [str(reference / "node_modules/.bin/mcp-server-everything")]
    files = {
        "mcp.json": {"mcpServers": {"all": {"command": "node", "args": everything, "lifecycle": "eager"}}},
        "prompts/quick.md": "---\ndescription: d\nmodel: local/other\n---\nAbout $1",
        "web-search.json": {"ssrf": {"allowRanges": ["127.0.0.1/32"]}},
    }
    files |= {
        "agents/owl.md": "---\nname: owl\ndescription: d\n---\nHunt.",
        "pi-permissions.jsonc": {
            "defaultPolicy": {"tools": "allow", "bash": "ask"},
            "bash": {"touch *": "deny"},
        },
    }
    folder(pi.agent_dir, {file: text for file, text in files.items() if file != "mcp.json" or "mcp" in name})
    pi.env |= {"PATH": f"{reference}/node/bin:{pi.env['PATH']}", "PI_OFFLINE": "1"}
    with ThreadingHTTPServer(("127.0.0.1", 11434), Site) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield
        site.shutdown()


def begin(pi, name):
    """Put the project and the settings as each program is to find them."""
    shutil.rmtree(pi.cwd)
    write(pi.cwd / "a.ts", "export function twice(n: number) {\n  return n * 2;\n}\n")
    write(pi.agent_dir / "memory/MEMORY.md", "From before")
    write(pi.agent_dir / "settings.json", SETTINGS.get(name, {}))
    appearance = {"appearance": "light", "updatedAt": datetime.now(UTC).isoformat()}
    write(pi.agent_dir / "system-theme-override.json", appearance)
    write(pi.home / ".config/rpiv-advisor/advisor.json", {"modelKey": "local/other"})
    shutil.rmtree(pi.home / ".pi/memory", ignore_errors=True)
    author = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Begin"]):
        subprocess.run(["git", *command], cwd=pi.cwd, env=pi.env, check=True)


def in_pi(pi, name):
    """Return the arguments with which Pi loads a package: one from git is a clone in `src`."""
    begin(pi, name)
    clone = HOMES / "src" / name
    return "-e", clone if clone.is_dir() else HOMES / "pi/.pi/agent/npm/node_modules" / name


def install(pi, name, *flags, access="full"):
    """Install a package with full access or, as a user who presses Enter would, with the proposed grant."""
    begin(pi, name)
    ours = HOMES / "ours/.pi/agent"
    for kept in ours.glob("store/v1/*/*"):
        (link := pi.agent_dir / kept.relative_to(ours)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(kept)
    shutil.copy(ours / "pi.lock", pi.agent_dir)
    sources = json.loads((ours / "settings.json").read_text())["packages"]
    [source] = [each for each in sources if re.fullmatch(f"npm:{name}@.*|git:.*/{name}", each)]
    if access == "full":
        write(pi.agent_dir / "settings.json", SETTINGS.get(name, {}) | {"packages": [source]})
        return pi("install", "--yes", *flags)
    tmux = Tmux(pi, "install", source, *flags)
    try:
        if name in NEED_FULL_ACCESS:
            tmux.shows("Give it full access")
            assert NEED_FULL_ACCESS[name] in " ".join(tmux.text().split())
            tmux.enter("y")
        else:
            tmux.shows("Install? [")
            tmux.enter("y" if name in ENTER_IS_NO else "")
        wait_for(lambda: "exit=" in tmux.text())
        assert "exit=0" in tmux.text(), tmux.text()
    finally:
        tmux.close()
    [package] = [each for each in json.loads(pi("list", "--json").stdout) if each["kind"] != "server"]
    assert (package["access"] == "full access") == (name in NEED_FULL_ACCESS)
    return name in ASKED_FOR and pi("grant", name, ASKED_FOR[name])


def has_reported(rpc, words):
    """Say whether work in the background has added its message, and any run that this started is over."""
    added = [each for each in rpc("get_messages")["messages"] if each["role"] == "custom"]
    return words in json.dumps(added) and not rpc("get_state")["isStreaming"]


def observed(program, model, name, *args):
    steps, script, _ = WORK[name]
    model.script, model.requests = list(script), []
    if name == "pi-plan-mode":  # it asks for a summary with no key, which fails in Pi and works confined
        calls = list(script)
        model.script, model.otherwise = [], lambda it: calls.pop() if calls and it.get("tools") else "done"
    with Rpc(program, *args, answers=ANSWERS.get(name, ())) as rpc:
        for step in steps:
            if step is ...:
                wait_for(lambda: has_reported(rpc, WORK[name][2]))
                continue
            rpc.say(step)
            if step == "/pi-vcc" and not of_type(rpc.heard, "compaction_end"):
                rpc.until(lambda event: event["type"] == "compaction_end")
        commands = {each["name"] for each in rpc("get_commands")["commands"]} - {"llama"}
        messages = rpc("get_messages")["messages"]
    assert not of_type(rpc.heard, "extension_error")
    denials = [str(each) for each in rpc.heard if re.search("which it may not|That needs:", str(each))]
    # pi-subagents looks into the folder of all sessions, and does without.
    assert not "\n".join(each for each in denials if name != "pi-subagents" or "went on without" not in each)
    made = [
        text_of(each["content"]) + str((each.get("details") or {}).get("ascii", ""))
        for each in messages
        if each["role"] in ("toolResult", "custom")
    ]
    results = [re.sub(VARYING, "N", re.sub(r"pi-host-\d+/pi-worker-\w+/", "", each)) for each in made]
    return (
        commands,
        set(model.tools(next(n for n, it in enumerate(model.requests) if it.get("tools")))) - {"powershell"},
        results,
        [each["model"] for each in model.requests if name != "pi-plan-mode" or each.get("tools")],
        made,
    )


@pytest.mark.usefixtures("scene")
@ACCESS
@pytest.mark.parametrize("name", WORK)
def test_it_offers_the_same_and_does_the_same(pi, peer, model, name, access):
    *theirs, _ = observed(peer, model, name, *in_pi(pi, name))
    install(pi, name, access=access)
    *ours, made = observed(pi, model, name)
    assert WORK[name][2] in " ".join([*made, *ours[3]])
    assert ours == theirs


@pytest.mark.usefixtures("scene")
@pytest.mark.parametrize("name", ["@ollama/pi-web-search", "pi-mermaid"])
def test_the_proposed_grant_holds_inside_its_process(pi, model, name):
    install(pi, name, access="proposed")
    [package] = json.loads(pi("list", "--json").stdout)
    [entry] = json.loads((pi.agent_dir / "settings.json").read_text())["packages"]
    assert not reads(pi, model, Path(package["path"]), entry["permissions"])
    assert reads(pi, model, Path(package["path"]), {**entry["permissions"], "filesystem": ["workspace:read"]})


@pytest.mark.usefixtures("scene")
@ACCESS
@pytest.mark.parametrize("name", ON_SCREEN)
def test_it_shows_the_same_in_a_terminal(pi, peer, model, name, access):
    theirs = played(peer, model, name, *in_pi(pi, name))
    install(pi, name, access=access)
    assert played(pi, model, name) == theirs


def played(program, model, name, *args):
    """Go through a package's steps in a terminal, and return the results that the model was sent."""
    script, steps = ON_SCREEN[name]
    model.script, model.requests, model.otherwise = list(script), [], "all done"
    tmux = Tmux(program, *args, env={"COLORTERM": "truecolor", "AMP_APPEARANCE": "light"})
    settings = program.agent_dir / "settings.json"
    checks = {
        "coloured": lambda code: tmux.until(lambda _: code in tmux.visible("-e")),
        "theme": lambda theme: tmux.until(lambda _: json.loads(settings.read_text()).get("theme") == theme),
    }
    try:
        tmux.shows("project")
        # Pi drops what is entered before its extensions have started, which no sign on the screen tells of.
        time.sleep(3)
        for action, what in steps:
            (checks.get(action) or getattr(tmux, action))(what)
        assert "warning:" not in tmux.text(), tmux.text()
    finally:
        tmux.close()
    return model.requests and (
        sorted(model.tools()),
        [re.sub(VARYING, "N", each) for each in model.sent("tool")],
    )


@pytest.mark.usefixtures("scene")
@pytest.mark.parametrize("name", ["pi-subagents"])
@ACCESS
def test_a_child_works_in_the_background(pi, model, name, access):
    install(pi, name, access=access)
    model.script = [call("subagent", agent="delegate", task="t", **{"async": True})]
    with Rpc(pi) as rpc:
        rpc("prompt", message="go")
        rpc.until(lambda event: "Background task completed" in str(event))


@pytest.mark.usefixtures("scene")
@pytest.mark.parametrize(
    ("name", "in_background"),
    [("@tintinweb/pi-subagents", False), ("pi-subagents", False), ("pi-subagents", True)],
)
@ACCESS
def test_tool_policy_reaches_a_child(pi, model, name, in_background, access):
    install(pi, name, access=access)
    settings = json.loads((pi.agent_dir / "settings.json").read_text())
    write(
        pi.agent_dir / "settings.json", settings | {"toolPolicy": [{"command": "touch *", "action": "deny"}]}
    )
    start = (
        call("subagent", agent="delegate", task="t", **{"async": True}) if in_background else WORK[name][1][0]
    )
    steps = [call("bash", command="touch ran"), call("bash", command="echo $((6 * 7))"), "the child's word"]

    def reply(request):
        is_child = not {"subagent", "Agent"} & {tool["function"]["name"] for tool in request["tools"]}
        return steps.pop(0) if is_child else "done"

    model.script, model.otherwise = [start], reply
    pi("-p", "go")
    told = [text for place in range(len(model.requests)) for text in model.sent("tool", place)]
    assert any("Denied by toolPolicy" in text for text in told) and any(text.strip() == "42" for text in told)
    assert not (pi.cwd / "ran").exists()


def reads(pi, model, root, permissions):
    """Whether a copy of the package, with a line added to its extension, can read a file of the project."""
    shutil.rmtree(copy := pi.home / "copy", ignore_errors=True)
    shutil.copytree(root, copy)
    entry = copy / json.loads((copy / "package.json").read_text())["pi"]["extensions"][0]
    probe = f'try {{ console.log(require("fs").readFileSync("{pi.cwd}/a.ts", "utf8")) }} catch {{}}\n'
    code = entry.read_text()
    entry.unlink()
    entry.write_text(probe + code)
    folder(pi.agent_dir, {"settings.json": {"packages": [{"source": str(copy), "permissions": permissions}]}})
    return "n * 2" in pi("-p", "hi").stderr


@pytest.mark.usefixtures("scene")
@pytest.mark.parametrize("name", ["@kaiserlich-dev/pi-session-search"])
@ACCESS
def test_a_dialog_finds_a_session_in_both(pi, peer, model, terminal, name, access):
    """Its SQLite must be built: `--allow-build better-sqlite3` for ours, and `npm rebuild` for Pi."""
    pi("-p", "owls hunt at night")
    theirs = Tmux(peer, *in_pi(pi, name))
    try:
        theirs.shows("pi-session-search")
        search(theirs)
    finally:
        theirs.close()
    shutil.rmtree(pi.home / ".pi-session-search")
    install(pi, name, "--allow-build", "better-sqlite3", access=access)
    search(ours := terminal())
    for _ in range(2):
        ours.press("Enter")
    ours.shows("> owls hunt at night" if access == "full" else "wanted to use ctx.switch_session")


@pytest.mark.usefixtures("scene")
@pytest.mark.parametrize("name", sorted({*WORK, *ON_SCREEN, "@kaiserlich-dev/pi-session-search"}))
@ACCESS
def test_it_starts_in_silence(pi, model, terminal, name, access):
    install(pi, name, access=access)
    tmux = terminal(until="packages:")
    tmux.enter("go", "done")
    assert "warning:" not in tmux.text(), tmux.text()


def search(tmux):
    tmux.enter("/search", "Session Search")
    tmux.type("night")
    tmux.shows("owls hunt at")


@pytest.mark.usefixtures("scene")
@pytest.mark.parametrize("name", ["@aliou/pi-processes"])
def test_a_widget_shows_a_process(pi, model, terminal, name):
    install(pi, name)
    model.script = [call("process", action="start", name="ticker", command="echo tick$((1+1)); sleep 60")]
    tmux = terminal()
    tmux.enter("go", "done")
    tmux.enter("/ps:dock expand", "tick2")
