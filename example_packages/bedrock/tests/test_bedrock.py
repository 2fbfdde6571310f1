import asyncio
import json
import struct
import zlib

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import Session
from botocore.validate import validate_parameters
from pi_bedrock import pi_providers

from pi_sdk.testing.providers import Answer, ProviderContract, ProviderServer, Said, Wire

MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
SHAPE = Session().get_service_model("bedrock-runtime").operation_model("ConverseStream").input_shape


def frame(kind, payload, message_type="event"):
    fields = {":message-type": message_type, f":{message_type}-type": kind}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def encode(said):
    thought = [
        {"reasoningContent": part} for part in ({"text": said.thinking}, {"signature": said.signature})
    ]
    blocks = [(None, thought)] * bool(said.thinking) + [(None, [{"text": text} for text in said.text])]
    for call_id, name, arguments in said.calls:
        blocks.append(
            ({"toolUse": {"toolUseId": call_id, "name": name}}, [{"toolUse": {"input": arguments}}])
        )
    frames = [frame("messageStart", {"role": "assistant"})]
    for index, (start, deltas) in enumerate(blocks):
        at = {"contentBlockIndex": index}
        frames += [frame("contentBlockStart", {**at, "start": start})] * bool(start)
        frames += [frame("contentBlockDelta", {**at, "delta": delta}) for delta in deltas]
        frames.append(frame("contentBlockStop", at))
    frames.append(frame("messageStop", {"stopReason": said.reason("end_turn", "tool_use", "max_tokens")}))
    return b"".join(frames) + frame("metadata", {"usage": {"inputTokens": 11, "outputTokens": 7}})


class TestBedrock(ProviderContract):
    (provider,) = pi_providers()
    model_fields = {"id": MODEL, "cost": {"cacheWrite": 1}}  # noqa: RUF012
    wire = Wire(
        encode,
        overflow=Answer(b'{"message":"Input is too long for requested model."}', 400),
        rate_limit=Answer(b'{"message":"Too many tokens, please wait before trying again."}', 429),
    )

    def check_request(self, request):
        validate_parameters({"modelId": MODEL, **request.json}, SHAPE)
        roles = [message["role"] for message in request.json["messages"]]
        assert roles == (["user", "assistant"] * len(roles))[: len(roles)]

    def test_an_exception_in_the_stream_is_the_error(self):
        answer = Answer(frame("throttlingException", {"message": "Slow down"}, "exception"))
        message, _ = asyncio.run(self.exchange(answer))
        assert message["errorMessage"] == 'throttlingException: {"message": "Slow down"}'

    def test_without_a_bearer_token_the_bytes_that_arrive_are_signed(self):
        env = {
            "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_REGION": "eu-west-1",
        }

        async def exchange():
            async with ProviderServer(Answer(encode(Said(text=["Hi"])))) as server:
                prompt = {"role": "user", "content": "Hi"}
                async for _ in self.events(server.url, [prompt], apiKey=None, env=env):
                    pass
                return server.url, server.requests[0]

        url, seen = asyncio.run(exchange())
        headers = {name: seen.headers[name] for name in ("content-type", "host", "user-agent", "x-amz-date")}
        request = AWSRequest("POST", url + seen.target, headers, seen.body)
        request.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(Credentials("AKIDEXAMPLE", "secret"), "bedrock", "eu-west-1")
        signature = signer.signature(
            signer.string_to_sign(request, signer.canonical_request(request)), request
        )
        assert seen.headers["authorization"].endswith(f"Signature={signature}")
