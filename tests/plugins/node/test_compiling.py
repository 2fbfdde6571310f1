# ruff: noqa: E501  (lines of TypeScript)
"""TypeScript that is compiled at install does what it does in Pi, which compiles it as it loads."""

import json
import shutil

import pytest

from pi_host.packages.node.compiled import compiled_key
from pi_host.packages.store.artefacts import PackageStore, file_hash
from tests.support.agent import write
from tests.support.model import call
from tests.support.node import script
from tests.support.packages import folder, overwrite

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("with_node")]

MAIN = """\ufeff// A comment, and lines that end as on Windows.\r
import { readFileSync } from "node:fs";\r
import { createRequire } from "node:module";
import { Type } from "@sinclair/typebox";
import common, { hidden } from "./common.cjs";
import data from "./data.json";
import * as all from "./all.js";
import Hen, { egg } from "./hen";
import { Shape, type Unused } from "./shape.ts";
import { fromPi } from "./native/top.mjs";
import { waited } from "./waits";
import { marked } from "./decorated";
import { late } from "./native/late.mjs";

interface Long {
    lines: number;
}
const require = createRequire(import.meta.url);
const __dirname = "its own";
const text = `
var import_x = require("x");
await import("y")`;

function fail(): Long {
    throw new Error("here");
}
async function report() {
    const place = (path: string) => path.split("/").slice(-2).join("/");
    const names = ["./shape.ts"];
    const again = import(names.pop()!);
    let trace;
    try { fail(); } catch (error) { trace = error.stack.split("\\n")[1].match(/at (\\w+) .*\\/(.*:\\d+):/).slice(1); }
    return {
        places: [import.meta.url, import.meta.filename, import.meta.resolve("./data.json")].map(place),
        beside: readFileSync(new URL("./note.txt", import.meta.url), "utf8"),
        required: require("./data.json").n, data, __dirname, text, trace,
        common: [common(), hidden], all: Object.keys(all).sort(), circle: [Hen.lays(), egg],
        isOneModule: (await again).Shape === Shape, shape: [Shape.Round, Shape[1]],
        missing: await import("./missing.ts").catch((error) => error.code),
        fromPi, waited, marked, late, module: [module.require("./data.json").n, place(module.paths[0])],
    };
}
export default (pi: any) => pi.registerTool({ name: "report", label: "", description: "d",
    parameters: Type.Object({}),
    execute: async () => ({ content: [{ type: "text", text: JSON.stringify(await report()) }] }) });
"""
SOURCES = {
    "main.ts": MAIN,
    "note.txt": "beside",
    "data.json": '{"n": 1, "default": 2}',
    "common.cjs": "module.exports = Object.assign(() => 'called', { hidden: 3 });",
    "all.ts": 'export * from "./shape"; export * as hen from "./hen"; export const own = 1;',
    "shape.ts": "#!/usr/bin/env node\nexport enum Shape { Round, Square }\nexport type Unused = 1;",
    "hen.ts": 'import { laid } from "./egg"; export const egg = laid; export function early() { return "early"; }'
    ' export default class Hen { static lays() { return "hen"; } }',
    "egg.ts": 'import { early } from "./hen"; export const laid = early();',
    "waits.ts": "export const waited: number = await Promise.resolve(4);",
    "decorated.ts": "export const marked: string[] = []; const mark = (_: any, name: string) => { marked.push(name); };"
    " class A { @mark method() {} }",
    "native/top.mjs": 'export { fromPi } from "./below.mjs";',
    "native/below.mjs": 'import { visibleWidth } from "@earendil-works/pi-tui"; export const fromPi = visibleWidth("漢");',
    "native/late.mjs": 'export const late = (await import("./below.mjs")).fromPi;',
}
KIT = {f"src/{name}": text for name, text in SOURCES.items()}
MANIFEST = {"pi": {"extensions": ["src/main.ts"]}}


@pytest.fixture
def compiled(user, server):
    """Installs the package, and gives the folder of what was compiled."""

    def compiled(*flags):
        server.npm("kit", "1.0.0", KIT, **MANIFEST)
        user.install(*flags, "npm:kit")
        return PackageStore(user.places).tree(compiled_key(user.loaded()["kit"].keys[0]))

    return compiled


def report_of(program, model, *flags):
    model.script = [call("report")]
    assert program(*flags, "--model", "local/m", "-p", "go").stderr == ""
    return json.loads(model.sent("tool")[0])


@pytest.mark.differential
@pytest.mark.parametrize("flags", [[], ["--confine"]])
def test_a_compiled_package_does_what_it_does_in_pi(pi, peer, model, compiled, flags):
    theirs = folder(pi.home / "node_modules/kit", KIT | {"package.json": MANIFEST})
    expected = report_of(peer, model, "-e", theirs)
    assert expected["trace"] == ["fail", "main.ts:25"] and expected["circle"] == ["hen", "early"]
    shutil.rmtree(pi.home / "node_modules")
    index = json.loads((compiled(*flags) / "index.json").read_text())
    compiled_names = [
        "all.ts",
        "egg.ts",
        "hen.ts",
        "main.ts",
        "native/below.mjs",
        "native/top.mjs",
        "shape.ts",
    ]
    assert [path for path in index if "code" in index[path]] == [f"src/{name}" for name in compiled_names]
    for _ in range(2):  # the second has the bytecode of the first
        assert report_of(pi, model) == expected


def test_compiling_runs_none_of_a_package_and_a_mistake_in_it_is_named_when_it_loads(pi, user, server, model):
    mark = json.dumps(str(pi.home / "mark"))
    files = {
        "extensions/a.ts": f'import fs from "node:fs"; fs.writeFileSync({mark}, ""); export default () => {{}};',
        "extensions/b.ts": "\n\nexport default (",
        "tsconfig.json": '{"extends": "./missing"}',
    }
    server.npm("kit", "1.0.0", files)
    user.install("npm:kit")
    assert not (pi.home / "mark").exists()
    assert "b.ts:3" in pi("-p", "go", code=None).stderr and (pi.home / "mark").exists()


def test_compiled_code_that_was_changed_is_not_run_and_fails_verify(pi, user, model, compiled):
    code, store = (place := compiled()) / "code", PackageStore(user.places)
    right = code.read_text()
    user("verify")
    overwrite(code, right.replace('"hen"', '"fox"'))
    assert report_of(pi, model)["circle"][0] == "hen" and code.read_text() == right

    overwrite(code, right.replace('"hen"', '"fox"'))
    record = store.record(place.name)
    record.files["code"] = file_hash(code)  # so that only compiling it again can tell
    store.recheck(record)
    assert "kit (user): what was compiled of it does not match its code" in user("verify", code=1).stdout
    user.install()
    user("verify")
    assert code.read_text() == right


def test_verify_deletes_what_was_compiled_at_run_time_and_damage_to_it_costs_only_time(
    pi, user, model, compiled
):
    compiled("--confine")
    expected = report_of(pi, model)
    kept = list(pi.agent_dir.glob("cache/compiled/*/*/bytecode/*"))
    for file in kept:
        file.write_bytes(file.read_bytes()[:-5000] + b"\xff" * 5000)
    assert len(kept) == 2 and report_of(pi, model) == expected
    user("verify")
    assert not [path for path in pi.agent_dir.glob("cache/compiled/**/*") if path.is_file()]


def test_what_was_compiled_is_pruned_with_its_package_and_no_sooner(user, compiled):
    place = compiled()
    user("store", "prune")
    assert place.exists()
    for state in user.agent_dir.glob("installed/*"):
        state.unlink()
    user.write("settings.json", "{}")
    user("store", "prune")
    assert not place.exists()


@pytest.mark.differential
def test_each_module_that_pi_provides_has_the_same_names_and_each_can_be_used(
    pi, peer, model, reference, node
):
    loader = reference / "node_modules/@earendil-works/pi-coding-agent/dist/core/extensions"
    names = node(
        f"""const {{ VIRTUAL_MODULES }} = await import("{loader}/virtual-modules.js");
        console.log(JSON.stringify(Object.keys(VIRTUAL_MODULES)));"""
    )
    body = f"""tool("report", async () => {{
        const {{ Agent }} = await import("@earendil-works/pi-agent-core");
        const ai = await import("@earendil-works/pi-ai");
        // These rest on what other modules do as they run.
        const found = {{ agent: typeof new Agent({{}}).streamFunction, apis: ai.getApiProviders().length,
            images: Boolean(ai.getImagesApiProvider("openrouter-images")) }};
        for (const name of {json.dumps(names)}) {{
            const module = await import(name);
            found[name] = Object.keys(module).sort().map((key) => `${{key}} ${{typeof module[key]}}`);
        }}
        return JSON.stringify(found);
    }});"""
    path = script(write(pi.cwd / "names.ts", ""), body)
    expected = report_of(peer, model, "-e", path)
    assert expected["images"] and len(expected["typebox"]) > 100
    assert report_of(pi, model, "-e", path) == expected


@pytest.mark.parametrize("looks_around", [False, True])
def test_a_dependency_of_many_files_is_joined_only_if_nothing_can_tell(pi, user, server, model, looks_around):
    parts = {f"in/{n}.mjs": f"export class Same {{}}; export const n{n} = Same.name;" for n in range(100)}
    parts["in/state.mjs"] = (
        "export let count = 0;\nexport function add() {\n count++; return new Error().stack; }"
    )
    if looks_around:
        parts["in/0.mjs"] += " import.meta.url;"
    parts["in/all.mjs"] = "".join(f'export * from "./{name[3:]}";' for name in parts)
    ways_in = {"main.mjs": 'export * from "./in/all.mjs";', "other.mjs": 'export * from "./in/state.mjs";'}
    about = {"exports": {".": "./main.mjs", "./other": "./other.mjs"}}
    server.npm("many", "1.0.0", parts | ways_in, **about).update(name="many", version="1.0.0")
    code = """import { add, n7 } from "many"; import { createRequire } from "node:module";
        const found = () => [add().split("\\n")[1].replace(/\\(.*node_modules|:\\d+\\)$/g, "").trim(), n7,
            createRequire(import.meta.url)("many/other").count, import.meta.resolve("many").split("/").slice(-2)];
        export default (pi) => pi.registerTool({ name: "report", label: "", description: "d", parameters: {},
            execute: async () => ({ content: [{ type: "text", text: JSON.stringify(found()) }] }) });"""
    needs = {"dependencies": {"many": "1"}, "type": "module"}
    server.npm("kit", "1.0.0", {"extensions/kit.js": code}, **needs).update(
        name="kit", version="1.0.0", **needs
    )
    user.install("--confine", "npm:kit")
    place = PackageStore(user.places).tree(compiled_key(user.loaded()["kit"].keys[0]))
    assert (place / "joined").exists() != looks_around
    assert report_of(pi, model) == ["at add /many/in/state.mjs:3", "Same", 1, ["many", "main.mjs"]]
    user("verify")
