"""Small confined TypeScript packages, of which a few listen at the start. BENCH_SCALE multiplies them."""

import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.agent import SCALE, TYPESCRIPT_TOOL, User
from benchmarks.measure import OURS, Sample, compare, run
from benchmarks.model import Model

LISTENERS = 3
LISTENS = 'pi.on("session_start", () => {});\n  pi.registerTool'


def start(user: User, count: int, store: Path) -> Callable[[], Sample]:
    folders = [user.home / f"packages/p{number}" for number in range(count)]
    for number, folder in enumerate(folders):
        code = 'import { Type } from "typebox";' + TYPESCRIPT_TOOL.replace("_N", f"_{number}")
        code = code.replace('{ type: "string" }', "Type.String()")
        (folder / "extensions").mkdir(parents=True)
        (folder / "package.json").write_text(json.dumps({"name": folder.name}))
        (folder / "extensions/main.ts").write_text(
            code.replace("pi.registerTool", LISTENS) if number < LISTENERS else code
        )
    (user.home / ".pi/agent/store").symlink_to(store)
    online = {name: value for name, value in user.env.items() if name != "PI_OFFLINE"}
    run([*OURS, "install", "--yes", "--confine", *folders], env=os.environ | online, cwd=user.cwd)

    def once() -> Sample:
        sample = user.ask("-p")
        assert user.model.last_request.count(b'"name":"tool_') == count
        return Sample(user.model.arrivals[0] - sample.began)

    return once


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as top:
        model, store = Model(), Path(top, "store")
        store.mkdir()
        counts = (30 * SCALE, LISTENERS)
        sides = {f"{n} packages": start(User(OURS, Path(top, str(n)), model), n, store) for n in counts}
        compare(f"start with {counts[0]} confined TypeScript packages", sides)
