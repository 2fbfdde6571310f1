"""The host's side of one script: its limits, its calls and its output."""

import asyncio
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_host.builtin.ranking import best_tools
from pi_sdk import Context, PiError, State, ToolResult, text_of
from pi_sdk.messages import Content
from pi_sdk.output import without_middle
from pi_sdk.wire import dumps, loads

CPU_SECONDS, MEMORY_BYTES = 30, 256 << 20
MAX_OUTPUT_BYTES, MAX_MESSAGES, MAX_STORE_BYTES = 16 << 20, 100_000, 1 << 20
MAX_CALLS, CALLS_AT_ONCE = 2000, 16
OPTIONS = {"timeout_ms": 600_000, "max_output_tokens": 10_000}
STORE: State[dict[str, Any]] = State("store", {})


async def run_script(ctx: Context, code: str) -> ToolResult:
    options = _options(code)
    tools = {
        each["name"]: each for each in await ctx.tools() if each["callable"] and each["name"] != "codemode"
    }
    script = _Script(ctx, tools)
    try:
        async with asyncio.timeout(options["timeout_ms"] / 1000):
            await script.run(code)
        problem = ""
    except TimeoutError:
        problem = f"it ran past its limit of {options['timeout_ms']} ms"
    except PiError as error:
        problem = str(error)
    output = without_middle("\n".join(script.texts), options["max_output_tokens"] * 4)
    said = f"Script failed\n{output}\nScript error: {problem}" if problem else f"Script completed\n{output}"
    return {"content": [{"type": "text", "text": said}, *script.images], "isError": bool(problem)}


def _options(code: str) -> dict[str, int]:
    if not (line := re.match(r"\s*// *@options:(.*)", code)):
        return OPTIONS
    with suppress(ValueError, TypeError):
        options: dict[str, int] = OPTIONS | loads(line[1].encode())
        if options.keys() == OPTIONS.keys() and all(
            type(n) is int and 0 < n < 2**31 for n in options.values()
        ):
            return options
    raise PiError(f"@options must be a JSON object with whole numbers for {' or '.join(OPTIONS)}")


class _Script:
    def __init__(self, ctx: Context, tools: dict[str, dict[str, Any]]) -> None:
        self.texts: list[str] = []
        self.images: list[Content] = []
        self._ctx, self._tools = ctx, tools
        self._by_identifier = {_identifier(name): name for name in tools}
        self._requests: list[asyncio.Task[None]] = []
        self._slots = asyncio.Semaphore(CALLS_AT_ONCE)

    async def run(self, code: str) -> None:
        stored = await STORE.load(self._ctx)
        engine = [sys.executable, "-I", "-X", "utf8", str(Path(__file__).with_name("engine.py"))]
        pipes = asyncio.subprocess
        self._process = await asyncio.create_subprocess_exec(
            *engine,
            str(CPU_SECONDS),
            str(MEMORY_BYTES),
            stdin=pipes.PIPE,
            stdout=pipes.PIPE,
            stderr=pipes.DEVNULL,
            env={},
            limit=MAX_OUTPUT_BYTES,
        )
        try:
            self._send({"code": code, "store": stored, "listed": _brief(list(self._tools.values()))})
            store = await self._follow()
        finally:
            with suppress(ProcessLookupError):
                self._process.kill()
            for request in self._requests:
                request.cancel()
            await asyncio.gather(self._process.communicate(), *self._requests, return_exceptions=True)
        if len(dumps(store)) > MAX_STORE_BYTES:
            raise PiError(f"the store is over its limit of {MAX_STORE_BYTES >> 20} MiB")
        if store != stored and isinstance(store, dict):
            STORE.save(self._ctx, store)

    async def _follow(self) -> Any:
        """Serve the script until it ends, and give its store."""
        assert self._process.stdout
        size = 0
        for _ in range(MAX_MESSAGES):
            try:
                if not (line := await self._process.stdout.readline()):
                    spent = await self._process.wait() == -signal.SIGXCPU
                    raise PiError(
                        f"it computed for more than {CPU_SECONDS} s" if spent else "it ran out of memory"
                    )
                message = loads(line)
            except ValueError:  # a line past the limit, or nested too deeply
                break
            if (size := size + len(line)) > MAX_OUTPUT_BYTES:
                break
            match message:
                case {"kind": "done"}:
                    return message.get("store")
                case {"kind": "text", "text": str(text)}:
                    self.texts.append(text)
                case {"kind": "image", "data": str(data), "mimeType": str(kind)}:
                    self.images.append({"type": "image", "data": data, "mimeType": kind})
                case {"kind": "error"}:
                    raise PiError(str(message.get("text"))[:2000])
                case _ if len(self._requests) == MAX_CALLS:
                    raise PiError(f"it made more than {MAX_CALLS} calls")
                case _:
                    self._requests.append(asyncio.create_task(self._answer(message)))
        raise PiError(f"its output is over the limit of {MAX_OUTPUT_BYTES >> 20} MiB or {MAX_MESSAGES} items")

    async def _answer(self, request: Any) -> None:
        try:
            async with self._slots:
                outcome = {"value": await self._value(request["kind"], request["name"], request.get("input"))}
        except Exception as error:
            outcome = {"error": str(error)}
        self._send({"id": request["id"], **outcome})

    async def _value(self, kind: str, name: str, given: Any) -> Any:
        if kind == "search":
            return _brief(best_tools(name, list(self._tools.values()), int(given)))
        tool = self._tools.get(name) or self._tools.get(self._by_identifier.get(_identifier(name), ""))
        if kind == "describe":
            return tool and {key: tool[key] for key in ("name", "description", "parameters")}
        if not tool or not isinstance(given, dict):
            raise PiError(f"{name} takes one object" if tool else f"there is no tool {name}; try searchTools")
        result = await self._ctx.call_tool(tool["name"], given)
        if "structuredContent" in result:
            return result["structuredContent"]
        if result.get("isError"):
            raise PiError(text_of(result["content"]))
        return next(
            (each for each in result["content"] if each["type"] == "image"), text_of(result["content"])
        )

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        self._process.stdin.write(dumps(message) + b"\n")


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name).lower()


def _brief(tools: list[dict[str, Any]]) -> list[dict[str, str]]:
    return [{"name": each["name"], "description": each["description"][:300]} for each in tools]
