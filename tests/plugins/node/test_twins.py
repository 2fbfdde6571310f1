"""Files that a confined extension uses where it always has, though no sandbox can be given them there."""

import json

import pytest

from pi_host.security.sandbox import enforcer
from tests.support.agent import write
from tests.support.model import call
from tests.support.node import script

pytestmark = [
    pytest.mark.usefixtures("with_node"),
    pytest.mark.skipif(not enforcer(), reason="no sandbox works here"),
]


@pytest.fixture
def run(pi, user, model, server, tmp_path):
    """Install an extension of one tool with the proposed grant, and return what calls it in a new session."""

    def install(body):
        code = script(
            tmp_path / "x.ts", f'tool("work", (it, ctx) => {{ {body} }});', 'import path from "path";'
        )
        server.npm("kit", "1.0.0", {"extensions/kit.ts": code.read_text()})
        user.install("npm:kit")

        def once(it=""):
            model.script = [call("work", it=it)]
            said = pi("-p", "about owls").stderr
            return model.sent("tool")[0], said

        return once

    return install


def test_it_reads_its_own_session_and_no_other(pi, user, run):
    work = run("""const file = ctx.sessionManager.getSessionFile();
        fs.mkdirSync(file.replace(".jsonl", ""), { recursive: true });
        return fs.readFileSync(it || file, "utf8");""")
    text, said = work()
    [file] = pi.agent_dir.glob("sessions/*/*.jsonl")
    lines = [json.loads(line) for line in text.splitlines()]
    assert "about owls" in text and not said
    assert lines == [json.loads(line) for line in file.read_text().splitlines()][: len(lines)]
    assert "about owls" not in work(str(file))[0]
    user("revoke", "kit", "agent=conversation")
    text, said = work()
    assert "about owls" not in text and "agent=conversation" in said


def test_it_keeps_its_file_in_the_projects_folder_and_cannot_write_the_hosts(pi, run):
    work = run("""const file = path.join(ctx.cwd, ".pi", "kit.json");
        fs.mkdirSync(path.dirname(file), { recursive: true });
        const count = fs.existsSync(file) ? Number(fs.readFileSync(file, "utf8")) + 1 : 1;
        fs.writeFileSync(file + ".tmp", String(count));
        fs.renameSync(file + ".tmp", it || file);
        return count;""")
    assert work() == ("1", "") and (pi.cwd / ".pi/kit.json").read_text() == "1"
    write(pi.cwd / ".pi/kit.json", "5")
    assert work() == ("6", "")
    work(str(pi.cwd / ".pi/settings.json"))
    assert [each.name for each in (pi.cwd / ".pi").iterdir()] == ["kit.json"]


@pytest.mark.long
def test_it_saves_settings_beside_its_code_and_no_code(user, run):
    work = run("""const file = new URL(it || "config.json", import.meta.url);
        fs.appendFileSync(file, "x");
        return fs.readFileSync(file, "utf8");""")
    assert [work(), work()] == [("x", ""), ("xx", "")]
    assert "wanted to write" in work("kit.ts")[0]
    user("verify")


@pytest.mark.parametrize("reads_as_it_loads", [False, True])
def test_a_guard_that_cannot_read_a_projects_rules_is_never_silent(
    pi, user, model, server, reads_as_it_loads
):
    rules = 'fs.existsSync(".pi/agent/rules.json")'
    code = f"""import fs from "node:fs";
        const wasStrict = {rules if reads_as_it_loads else "false"};
        export default (pi) => pi.on("tool_call", () => {{
            const isStrict = {"wasStrict" if reads_as_it_loads else rules};
            if (isStrict) return {{ block: true, reason: "by its rules" }};
        }});"""
    server.npm("guard", "1.0.0", {"extensions/guard.ts": code})
    user.install("--confine", "npm:guard")
    user("grant", "guard", "agent=calls")
    write(pi.cwd / ".pi/agent/rules.json", "{}")
    word = "filesystem=workspace/.pi/agent/rules.json:read"

    def run():
        model.script = [call("write", path="made", content="x")]
        return pi("-p", "go", code=None).stderr

    assert word in run() and word in run()
    assert reads_as_it_loads or not (pi.cwd / "made").exists()
    user("grant", "guard", word)
    run()
    assert "by its rules" in model.sent("tool")[0]


def test_the_install_says_what_it_will_lack(user, server, tmp_path):
    body = 'tool("go", async (it, ctx) => { await fetch(it); await ctx.switchSession(it); });'
    server.npm("kit", "1.0.0", {"extensions/kit.ts": script(tmp_path / "x.ts", body).read_text()})
    assert (
        "it cannot    open another session; reach a host that it computes" in user.install("npm:kit").stderr
    )
    assert user.settings()["packages"][0]["permissions"] == {"agent": ["steer"]}
