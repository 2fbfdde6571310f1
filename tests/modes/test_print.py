import pytest
from PIL import Image

from tests.support.agent import PRELUDE, is_gone, lines, of_type, session_file, wait_for, write
from tests.support.model import call, failure

# What differs between any two runs, or is each program's own wording.
OWN = (
    "timestamp",
    "durationMs",
    "sections",
    "toolsAdded",
    "wall_time_seconds",
    "totalFromProvider",
    "errorMessage",
)


def comparable(value, failed=False):
    if isinstance(value, list):
        return [comparable(each, failed) for each in value]
    if not isinstance(value, dict):
        return value
    failed = failed or value.get("isError", False)
    own = (*OWN, *["text"] * failed, *["usage"] * (value.get("type") == "message_update"))
    own += ("id", "parentId", "targetId") * (value.get("type") in ("session", "context_edit"))
    return {
        key: "..." if key in own else comparable(each, failed)
        for key, each in value.items()
        if key != "totalFromProvider"
    }


SCRIPTS = {
    "text": [["Hello ", "there"]],
    "parallel tools": [
        ["Looking.", call("bash", command="sleep 0.5; echo slow"), call("read", path="a.txt")],
        "ok",
    ],
    "a failing tool": [call("read", path="missing"), call("no_such_tool"), call("read"), "ok"],
    "a provider error": [failure(400, "no")],
    "a retry": [failure(503, "overloaded"), "ok"],
}


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_json_events_match_pis(pi, peer, model, script):
    write(pi.cwd / "a.txt", "text\n")
    write(pi.agent_dir / "settings.json", {"retry": {"baseDelayMs": 1}})
    runs = []
    for program in (pi, peer):
        model.script = list(script)
        events = lines(program("--mode", "json", "--model", "local/m", "go").stdout)
        for event in of_type(events, "tool_execution_end"):
            if event["toolName"] == "read":
                event["result"].pop("structuredContent", None)  # a second copy of the file
        runs.append(comparable(events))
    assert runs[0] == runs[1]


@pytest.mark.parametrize("order", [1, -1])
def test_each_program_continues_a_session_that_the_other_wrote(pi, peer, model, order):
    first, second = (pi, peer)[::order]
    model.script = [[call("bash", command="echo a"), call("bash", command="echo b")], "one", "two", "three"]
    first("--model", "local/other:high", "-p", "first")
    assert second("-c", "-p", "second").stdout == "two\n"
    assert first("-c", "-p", "third").stdout == "three\n"
    assert model.sent("user") == ["first", "second", "third"]
    assert model.sent("tool", 2) == model.sent("tool") == ["a\n", "b\n"]
    assert {(each["model"], each["reasoning_effort"]) for each in model.requests} == {("other", "high")}
    assert sorted(model.tools(2)) == sorted(model.tools()) == ["bash", "edit", "read", "write"]


def test_piped_text_and_files_go_before_the_first_prompt(pi, model):
    write(pi.cwd / "notes.md", "a note")
    Image.new("RGB", (4, 4)).save(pi.cwd / "p.png")
    model.script = ["first answer", "last answer"]
    assert pi("@notes.md", "@p.png", "one", "--", "-two", input="piped\n").stdout == "last answer\n"
    files = f'<file name="{pi.cwd}/notes.md">\na note\n</file>\n<file name="{pi.cwd}/p.png"></file>\n'
    assert model.sent("user") == [f"piped\n\n{files}one", "-two"]
    assert model.requests[0]["messages"][1]["content"][1]["type"] == "image_url"


def test_a_failed_reply_is_an_error_and_is_saved(pi, model):
    model.script = [failure(401, "bad key")]
    done = pi("-p", "go", code=1)
    assert (done.stdout, "bad key" in done.stderr) == ("", True)
    assert lines(session_file(pi).read_text())[-1]["message"]["stopReason"] == "error"


@pytest.mark.parametrize(
    ("args", "code", "said"),
    [
        (["-p"], 1, "There is no prompt"),
        (["-p", "@missing", "go"], 1, "@missing: no such file"),
        (["-p", "--modle", "m"], 2, "--model"),
        (["--fork", "x", "-c"], 2, "--fork cannot be used with --continue"),
        (["--session", "nothing", "go"], 1, "there is no session nothing"),
        (["--session-id", "../up", "go"], 1, "cannot be a session id"),
        (["-e", "missing.py", "go"], 1, "missing.py: no such file"),
        (["--model", "nothing-like-it", "go"], 1, "No model matches"),
    ],
)
def test_wrong_usage_is_explained_and_leaves_no_session(pi, model, args, code, said):
    assert said in pi(*args, code=code).stderr
    assert not list(pi.agent_dir.glob("sessions/*/*"))


def test_a_warm_start_imports_nothing_that_it_does_not_use(pi, model):
    write(pi.agent_dir / "skills/a/SKILL.md", "---\ndescription: A.\n---")
    write(
        pi.agent_dir / "extensions/a.py",
        "import pi_sdk\n@pi_sdk.hookimpl\ndef pi_tools(): return [pi_sdk.tool(lambda: 1, name='a')]",
    )
    pi("-p", "go")
    report = pi("-p", "go", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "httptools" in imported and "a" in model.tools()
    assert not imported & {
        "httpx",
        "pydantic",
        "rich",
        "yaml",
        "git",
        "sigstore",
        "importlib_metadata",
        "psutil",
        "jsonschema_rs",
    }


COMMANDS = """
@command
async def slow(ctx):
    await run_process(["sh", "-c", "echo $$ > new; mv new pid; exec sleep 600"], print, cwd=ctx.cwd)

@command
def broken():
    raise ValueError("no good")
"""


def test_a_command_that_fails_exits_1_and_a_signal_stops_one_that_is_running(pi, model):
    extension = write(pi.home / "commands.py", PRELUDE + COMMANDS)
    assert "no good" in pi("-e", extension, "-p", "/broken", code=1).stderr
    with pi.start("-e", extension, "-p", "/slow") as process:
        wait_for((pi.cwd / "pid").exists)
        process.terminate()
    assert process.returncode == 143 and is_gone((pi.cwd / "pid").read_text())
