"""Sending spans as OTLP's JSON over HTTP, in the background. A failure never reaches the run."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import httpx

from pi_sdk import PiError

BATCH_SECONDS = 2
BATCH_SPANS = 64
MAX_WAITING = 2048
FLUSH_SECONDS = 5
RETRY_SECONDS = (0.25, 1, 2)
RETRIED = (429, 502, 503, 504)


def attributes(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(value)} for key, value in values.items() if value is not None]


class Exporter:
    def __init__(self, flags: Mapping[str, Any], env: Mapping[str, str], warn: Callable[[str], None]) -> None:
        self._url, self._warn = _endpoint(flags, env), warn
        self.host = self._url.netloc.decode()
        if _setting(env, "PROTOCOL").lower() == "grpc":
            raise PiError("OTLP is sent over HTTP, not gRPC. Use the collector's HTTP port, usually 4318.")
        headers = _pairs(_setting(env, "HEADERS"))
        if not all(re.fullmatch(r"[\w.-]+:[ -~]*", f"{k}:{v}", re.ASCII) for k, v in headers.items()):
            raise PiError("OTEL_EXPORTER_OTLP_HEADERS must be like name=value,other=value")
        self._http = httpx.AsyncClient(headers=headers | {"content-type": "application/json"}, timeout=10)
        self._resource = {"service.name": "pi-host"} | _pairs(env.get("OTEL_RESOURCE_ATTRIBUTES", ""))
        if name := flags.get("otel-service-name") or env.get("OTEL_SERVICE_NAME", "").strip():
            self._resource["service.name"] = name
        self._waiting: list[dict[str, Any]] = []
        self._sender: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._has_warned = False

    def add(self, span: dict[str, Any]) -> None:
        if len(self._waiting) >= MAX_WAITING:
            self._lost("it is too slow")
            return
        self._waiting.append(span)
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())

    async def close(self) -> None:
        self._closing.set()
        try:
            if self._sender:
                await asyncio.wait_for(self._sender, FLUSH_SECONDS)
        except TimeoutError:
            self._lost("it is too slow")
        await self._http.aclose()

    async def _send_all(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), BATCH_SECONDS)
        while self._waiting:
            spans, self._waiting = self._waiting[:BATCH_SPANS], self._waiting[BATCH_SPANS:]
            scope = {"scope": {"name": "pi_otel"}, "spans": spans}
            resource = {"resource": {"attributes": attributes(self._resource)}, "scopeSpans": [scope]}
            await self._send(json.dumps({"resourceSpans": [resource]}))

    async def _send(self, body: str) -> None:
        for delay in (*RETRY_SECONDS, 0):
            try:
                response = await self._http.post(self._url, content=body)
            except httpx.HTTPError as error:
                problem, after = type(error).__name__, ""
            else:
                if response.is_success:
                    return
                problem, after = f"HTTP {response.status_code}", response.headers.get("retry-after", "")
                if response.status_code not in RETRIED:
                    break
            await asyncio.sleep(min(int(after), 60) if delay and after.isdecimal() else delay)
        self._lost(problem)

    def _lost(self, why: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._warn(f"Some spans did not reach {self.host}: {why}")


def _endpoint(flags: Mapping[str, Any], env: Mapping[str, str]) -> httpx.URL:
    flag = str(flags.get("otel-endpoint") or "").strip()
    exact = "" if flag else env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip()
    base = flag or env.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").strip() or "http://localhost:4318"
    with suppress(httpx.InvalidURL):
        url = httpx.URL(exact or base)
        if url.scheme in ("http", "https") and url.host:
            path = url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
            return url if exact else url.copy_with(path=path)
    raise PiError("The OTLP endpoint must be an http or https URL.")


def _setting(env: Mapping[str, str], name: str) -> str:
    return (env.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or env.get(f"OTEL_EXPORTER_OTLP_{name}", "")).strip()


def _pairs(text: str) -> dict[str, str]:
    pairs = (each.partition("=") for each in text.split(",") if each.strip())
    return {name.strip(): unquote(value).strip() for name, _, value in pairs}


def _value(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value}
    return {"stringValue": value.encode(errors="replace").decode()}  # half a surrogate pair is not UTF-8
