"""Write docs/schemas from the types that the host checks each file with."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from pi_host.agent.models.file import ModelsFile
from pi_host.builtin.mcp.config import McpFile
from pi_host.config.settings import Settings
from pi_host.security.policy.file import PolicyDocument

FOLDER = Path(__file__).parents[1] / "docs/schemas"
KINDS = {"settings": Settings, "models": ModelsFile, "mcp": McpFile, "policy": PolicyDocument}


def schema(kind):
    found = TypeAdapter(kind).json_schema()
    found["properties"]["$schema"] = {"type": "string"}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **found}, indent=1) + "\n"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, kind in KINDS.items():
        (FOLDER / f"{name}.json").write_text(schema(kind))
