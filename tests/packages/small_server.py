"""An MCP server with no library, whose one tool says what it can see."""

import json
import os
import sys


def look(what):
    try:
        if what.startswith("import:"):
            return __import__(what[7:]).VERSION
        if what.startswith("http:"):
            return __import__("urllib.request").request.urlopen(what).read().decode()
        if what.startswith("$"):
            return os.environ.get(what[1:], "unset")
        with open(what) as file:
            return file.read()
    except (OSError, ImportError) as error:
        return str(error)


def main():
    schema = {"type": "object", "properties": {"what": {"type": "string"}}}
    tool = {"name": "look", "description": os.environ.get("ABOUT", "Looks."), "inputSchema": schema}
    for request in map(json.loads, sys.stdin):
        if request["method"] == "initialize":
            result = {"protocolVersion": request["params"]["protocolVersion"], "capabilities": {"tools": {}}}
            result["serverInfo"] = {"name": "small", "version": "1"}
        elif request["method"] == "tools/call":
            result = {"content": [{"type": "text", "text": look(**request["params"]["arguments"])}]}
        else:
            result = {"tools": [tool]} if request["method"] == "tools/list" else None
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
