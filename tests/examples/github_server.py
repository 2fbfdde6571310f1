"""GitHub on loopback. It holds each request to the OpenAPI description, and answers with its examples."""

import base64
import json
import os
import re
import subprocess
import time
from datetime import UTC, datetime
from functools import cache
from urllib.parse import unquote, urlencode

import jsonschema_rs
import jwt
import orjson

TOKEN = "ghp_" + "personal" * 2
PREFIX = "/api/v3"


class Description:
    def __init__(self, path):
        self._all = orjson.loads(path.read_bytes())
        # `x-multi-segment` marks the parameters that may hold slashes.
        self._routes = []
        for template, methods in self._all["paths"].items():
            if template.startswith(("/repos/", "/search/", "/app/")):
                for method, operation in methods.items():
                    wide = [p["name"] for p in self._parameters(operation) if p.get("x-multi-segment")]
                    pattern = re.sub(
                        r"{([\w-]+)}", lambda m, w=wide: "(.*)" if m[1] in w else "([^/]+)", template
                    )
                    self._routes.append((method.upper(), pattern, template, operation))
        self._routes.sort(key=lambda route: -len(re.sub(r"{.*?}", "", route[2])))

    def check(self, request):
        """The operation that it is a valid request for. Stricter than GitHub: no name may be unknown."""
        path = request.path.removeprefix(PREFIX)
        for method, pattern, template, operation in self._routes:  # noqa: B007
            if (
                method == request.method
                and path[:5] == template[:5]
                and (found := re.fullmatch(pattern, path))
            ):
                break
        else:
            raise ValueError("no such operation")
        names = re.findall(r"{([\w-]+)}", template)
        given = {
            "path": dict(zip(names, map(unquote, found.groups()), strict=True)),
            "query": dict(request.query),
        }
        for parameter in self._parameters(operation):
            schema, value = (
                self._schema(parameter["schema"]),
                given[parameter["in"]].pop(parameter["name"], None),
            )
            if value is not None or parameter.get("required"):
                jsonschema_rs.validate(schema, int(value) if schema.get("type") == "integer" else value)
        if given["query"]:
            raise ValueError(f"unknown parameters {given['query']}")
        body = operation.get("requestBody", {})
        if request.body or body.get("required"):
            schema = self._schema(body["content"][request.headers["content-type"]]["schema"])
            jsonschema_rs.Draft4Validator(schema).validate(json.loads(request.body))
        return operation

    def example(self, operation):
        status = min(operation["responses"])
        content = self._follow(operation["responses"][status])["content"]["application/json"]
        example = self._follow(next(iter(content["examples"].values())))["value"]
        return int(status), self._follow(example)["value"] if "$ref" in example else example

    def _parameters(self, operation):
        return map(self._follow, operation.get("parameters", ()))

    def _follow(self, node):
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        return self._all["components"][kind][name]

    def _schema(self, node):
        if isinstance(node, list):
            return list(map(self._schema, node))
        if not isinstance(node, dict):
            return node
        closed = {"additionalProperties": False} if "properties" in node else {}
        return closed | {key: self._schema(value) for key, value in self._follow(node).items()}


@cache
def description(reference):
    return Description(reference / "node_modules/@octokit/openapi/generated/api.github.com.json")


class FakeGitHub:
    """`script` maps an operation's id to the answers that come before its example."""

    def __init__(self, description, repositories):
        self._description, self._repositories = description, repositories
        self.script, self.seen, self.faults = {}, [], []
        self.tokens, self.minted = {TOKEN}, []
        self.app_key, self.lifetimes = None, []

    def __call__(self, request):
        if not request.path.startswith(PREFIX):
            return self._git(request)
        try:
            operation = self._description.check(request)
            assert request.headers["x-github-api-version"] == "2022-11-28" and request.headers["user-agent"]
        except Exception as error:
            self.faults.append(f"{request.method} {request.path}: {error}")
            return 422, {}, {"message": self.faults[-1]}
        request.id, request.json = operation["operationId"], request.body and json.loads(request.body)
        self.seen.append(request)
        token = request.headers["authorization"].removeprefix("Bearer ")
        if request.id == "apps/create-installation-access-token":
            return self._mint(token)
        if token not in self.tokens:
            return 401, {}, {"message": f"Bad credentials: {token}"}
        if self.script.get(request.id):
            return self.script[request.id].pop(0)
        if request.headers["accept"] == "application/vnd.github.diff":
            return 200, {}, b"diff --git a/a b/a\n"
        status, body = self._description.example(operation)
        return status, {}, body

    def sent(self, operation):
        return [request for request in self.seen if request.id == operation]

    def _mint(self, token):
        claims = jwt.decode(token, self.app_key.public_key(), ["RS256"], issuer="12")
        assert claims["exp"] - time.time() <= 600
        self.minted.append(token := f"ghs_installation{len(self.minted)}")
        self.tokens.add(token)
        expires = datetime.fromtimestamp(time.time() + (self.lifetimes or [3600]).pop(0), UTC)
        return 201, {}, {"token": token, "expires_at": f"{expires:%Y-%m-%dT%H:%M:%SZ}"}

    def _git(self, request):
        login = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()
        if login.removeprefix("x-access-token:") not in self.tokens:
            return 401, {"www-authenticate": 'Basic realm="GitHub"'}, b""
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self._repositories),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "app",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("content-type", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=request.body, env=env, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body
