import base64
import json
import re
import signal
import subprocess
import threading
from importlib import import_module

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions

from pi_sdk import PiError
from tests.examples import service_support as support
from tests.examples.service_support import needs_sandbox, serving, work
from tests.support.agent import wait_for
from tests.support.model import call, failure

pytestmark = pytest.mark.long

NAMES = {value for name, value in vars(conventions).items() if name.startswith("GEN_AI_")}
OPERATIONS = {each.value for each in conventions.GenAiOperationNameValues}


@pytest.fixture
def collector():
    """Gives its `answers` first, and then keeps what it is sent in `taken`."""

    def answer(request):
        if server.answers:
            return server.answers.pop(0)
        server.taken.append(request)
        return 200, {}, {}

    with serving(answer) as server:
        server.answers, server.taken = [], []
        yield server


@pytest.fixture
def otel(monkeypatch):
    monkeypatch.syspath_prepend(support.EXAMPLES / "otel/src")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    return lambda name: import_module(f"pi_otel.{name}")


def received(collector):
    """Each span, as OTLP's own schema reads it, with its attributes and its resource's."""

    def as_protobuf(fields):  # OTLP's JSON differs from protobuf's in having ids in hex
        ids = {key: bytes.fromhex(value) for key, value in fields.items() if key.endswith("Id")}
        return fields | {key: base64.b64encode(value).decode() for key, value in ids.items()}

    def plain(value):
        inner = getattr(value, value.WhichOneof("value"))
        return list(map(plain, inner.values)) if value.HasField("array_value") else inner

    found = []
    for request in collector.taken:
        assert (request.path, request.headers["content-type"]) == ("/v1/traces", "application/json")
        export = ParseDict(json.loads(request.body, object_hook=as_protobuf), ExportTraceServiceRequest())
        (resource,) = export.resource_spans
        for span in resource.scope_spans[0].spans:
            values = {
                each.key: plain(each.value) for each in (*span.attributes, *resource.resource.attributes)
            }
            assert {key for key in values if key.startswith("gen_ai.")} <= NAMES
            assert values["gen_ai.operation.name"] in OPERATIONS
            assert (len(span.trace_id), len(span.span_id)) == (16, 8)
            assert (span.status.code == Status.STATUS_CODE_ERROR) == ("error.type" in values)
            found.append((span, values))
    return found


@needs_sandbox
def test_installed_from_the_registry_it_traces_a_run_and_sends_no_content(pi, model, collector):
    assert "a URL that you put in --otel-endpoint" in support.install_from_registry(pi, "otel")
    model.usage["prompt_tokens_details"] = {"cached_tokens": 4}
    model.script = [failure(503, "private"), ["private", call("read", path="private")], "private"]
    collector.answers = [(503, {}, {})]
    env = {
        "TRACEPARENT": f"00-{'ab' * 16}-{'cd' * 8}-01",
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Basic%20a2V5==",
        "OTEL_RESOURCE_ATTRIBUTES": "team=shop,service.name=other",
    }
    flags = "--otel-endpoint", collector.url, "--otel-service-name", "ci", "--retry-base-delay-ms", "0"
    done = work(pi, "telemetry", *flags, **env)
    assert done.status["status"] == "configured" and "Some spans" not in done.stderr
    *children, (run, totals) = spans = received(collector)
    assert [(span.name, span.kind, values.get("error.type")) for span, values in spans] == [
        ("chat m", Span.SPAN_KIND_CLIENT, "provider_error"),
        ("chat m", Span.SPAN_KIND_CLIENT, None),
        ("execute_tool read", Span.SPAN_KIND_INTERNAL, "tool_error"),
        ("chat m", Span.SPAN_KIND_CLIENT, None),
        ("invoke_agent pi", Span.SPAN_KIND_INTERNAL, None),
    ]
    assert (run.trace_id.hex(), run.parent_span_id.hex()) == ("ab" * 16, "cd" * 8)
    for span, _ in children:
        assert (span.trace_id, span.parent_span_id) == (run.trace_id, run.span_id)
        assert run.start_time_unix_nano < span.start_time_unix_nano < span.end_time_unix_nano
        assert span.end_time_unix_nano < run.end_time_unix_nano
    expected = {
        "gen_ai.provider.name": "local",
        "gen_ai.request.model": "m",
        "gen_ai.conversation.id": done.events[0]["id"],
        "gen_ai.response.finish_reasons": ["tool_call"],
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "service.name": "ci",
        "team": "shop",
    }
    assert {key: spans[1][1][key] for key in expected} == expected
    assert (totals["gen_ai.usage.input_tokens"], totals["gen_ai.usage.output_tokens"]) == (20, 10)
    assert collector.taken[0].headers["authorization"] == "Basic a2V5=="
    assert not any(re.search(rb"private|Go\.", request.body) for request in collector.requests)


def test_it_is_off_until_asked_and_content_is_asked_for_apart(pi, model, collector):
    support.install_from_folder(pi, "otel")
    pi.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url + "/"
    assert work(pi, "telemetry").status["reason"] == "disabled-by-flag"
    assert work(pi, "telemetry", "--no-otel", OTEL_TRACES_EXPORTER="otlp").status["status"] == "skipped"
    assert not collector.requests

    model.configure(pi.agent_dir)  # with no price
    model.script = [call("bash", command="printf lamps"), "Three."]
    pi("--otel", "--otel-include-content", "-p", "Count.")
    first, tool, second, run = (values for _, values in received(collector))
    assert "pi.usage.cost" not in first | run and run["pi.usage.unpriced_replies"] == 2
    assert json.loads(first["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Count."}]}
    ]
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"command": "printf lamps"}
    result = {"type": "tool_call_response", "id": tool["gen_ai.tool.call.id"], "response": "lamps"}
    assert json.loads(second["gen_ai.input.messages"]) == [{"role": "tool", "parts": [result]}]
    assert json.loads(second["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "Three."}], "finish_reason": "stop"}
    ]


def test_sigterm_sends_what_there_is_and_a_refusing_collector_costs_a_warning(pi, model, collector):
    support.install_from_folder(pi, "otel")
    model.script = [["Wait", threading.Event()]]
    with pi.start("run", "--otel-endpoint", collector.url, stdin=subprocess.PIPE) as process:
        process.stdin.write("Go.")
        process.stdin.close()
        wait_for(lambda: model.requests)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143
    assert [values["error.type"] for _, values in received(collector)] == ["aborted", "aborted"]

    collector.answers = [(401, {}, {})]
    assert "HTTP 401" in work(pi, "telemetry", "--otel-endpoint", collector.url).stderr


def test_its_own_tests_pass(pi):
    assert support.own_tests(pi, "otel") == 1


def test_where_spans_go_and_what_providers_are_called(otel):
    endpoint, exact = otel("exporter")._endpoint, {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://a/exact"}
    assert endpoint({}, {}) == "http://localhost:4318/v1/traces"
    assert endpoint({}, exact | {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://b"}) == "https://a/exact"
    for flag in ("https://c/otlp", "https://c/otlp/v1/traces/"):
        assert endpoint({"otel-endpoint": flag}, exact) == "https://c/otlp/v1/traces"
    known = {each.value for each in conventions.GenAiProviderNameValues}
    assert set(otel("trace").PROVIDERS.values()) <= known


@pytest.mark.parametrize(
    ("name", "value"), [("ENDPOINT", "localhost:4318"), ("PROTOCOL", "grpc"), ("HEADERS", "Bearer secret")]
)
def test_a_bad_setting_is_named_and_not_quoted(otel, name, value):
    with pytest.raises(PiError) as caught:
        otel("exporter").Exporter({}, {f"OTEL_EXPORTER_OTLP_{name}": value}, print)
    assert name.lower() in str(caught.value).lower().replace("grpc", "protocol")
    assert "secret" not in str(caught.value)
