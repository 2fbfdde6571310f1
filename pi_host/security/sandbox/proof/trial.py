"""A program that tries one mechanism, in an empty folder that has its HOME.

    python -m pi_host.security.sandbox.proof.trial MECHANISM

It prints, as JSON, why the mechanism failed, or else whether the process had a network of its own.
"""

import asyncio
import json
import sys
from contextlib import closing
from pathlib import Path

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.security.sandbox.denials import NO_ARBITER, Denials
from pi_host.security.sandbox.interface import Program
from pi_host.security.sandbox.launcher import Confinement, Launch
from pi_host.security.sandbox.proof import probe
from pi_sdk.errors import PiError, describe
from pi_sdk.network import NetworkRules


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.streams = {1: b"", 2: b""}
        self.has_ended = {1: asyncio.Event(), 2: asyncio.Event()}

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.streams[fd] += data

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd in self.has_ended:
            self.has_ended[fd].set()


async def prove(mechanism: str, folder: Path) -> bool:
    """Launch the probe and judge what it did. Return whether it could listen, or raise why it failed."""
    for name in ("home/secret", "project/.pi/secret", "project/.git/config"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    places = Places.find(folder / "project")
    async with await asyncio.start_server(_answer, "127.0.0.1", 0) as server:
        errors = await _launch(mechanism, places, folder / "home/secret", server.sockets[0].getsockname()[1])
    for attempt in probe.DENIED:
        if not errors[attempt]:
            raise PiError(f"a worker could {attempt}")
    for attempt in probe.GRANTED:
        if errors[attempt]:
            raise PiError(f"a worker could not {attempt}: {errors[attempt]}")
    if not (places.cwd / "made").exists():
        raise PiError("a worker's new file did not reach the workspace")
    return not errors[probe.LISTENING]


async def _launch(mechanism: str, places: Places, secret: Path, port: int) -> dict[str, str | None]:
    permissions = Permissions(filesystem=("workspace",), network=(f"127.0.0.1:{port}",))
    denials, output = Denials("proof", places, NO_ARBITER, lambda _: None), _Output()
    confinement = Confinement(mechanism, permissions, {}, (), {}, NetworkRules(), denials)
    program = Program(["-m", probe.__name__], [], {"secret": str(secret), "port": port})
    with closing(Launch(places)) as launch:
        await launch.start(output, program, confinement)
        await output.has_ended[1].wait()
        if not output.streams[1]:
            await output.has_ended[2].wait()
            said = output.streams[2].decode(errors="replace").strip().rpartition("\n")[2]
            raise PiError(f"a worker did not start: {said or 'it said nothing'}")
    errors: dict[str, str | None] = json.loads(output.streams[1])
    return errors


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer):
        await reader.read(1 << 16)
        writer.write(b"HTTP/1.1 204 Proved\r\n\r\n")


def main() -> None:
    """Try the mechanism that the argument names."""
    try:
        outcome: bool | str = asyncio.run(prove(sys.argv[1], Path.cwd()))
    except (PiError, OSError) as error:
        outcome = describe(error)
    print(json.dumps(outcome))


if __name__ == "__main__":
    main()
