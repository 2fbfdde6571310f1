"""CycloneDX's own schema, as cyclonedx-python-lib carries it."""

import json
from functools import cache
from pathlib import Path

import cyclonedx
import jsonschema_rs


@cache
def cyclonedx_validator():
    def schema(uri):
        name = uri.rpartition("/")[2]
        return json.loads(next(Path(cyclonedx.__path__[0]).rglob(name)).read_text())

    official = schema("bom-1.6.SNAPSHOT.schema.json")
    return jsonschema_rs.validator_for(official, retriever=schema, validate_formats=True)
