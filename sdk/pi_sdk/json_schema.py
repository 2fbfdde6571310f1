"""Tools' schemas as others write them, put in the form that every model API accepts."""

from typing import Any

__all__ = ["current_draft", "object_schema"]

Schema = dict[str, Any]
COMBINATORS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_ROOT = frozenset((*COMBINATORS, "$ref", "not", "enum", "const", "if", "then", "else"))
_HOLD_SCHEMAS = {
    *(*COMBINATORS, "not", "if", "then", "else", "items", "prefixItems", "additionalItems"),
    *("contains", "additionalProperties", "propertyNames"),
}
_NAME_SCHEMAS = {"properties", "patternProperties", "definitions", "$defs", "dependentSchemas"}
_SAME_IN_EVERY_DRAFT = {"type", "description", "title", "enum", "default"}
_DEEPEST_ROOT = 4


def current_draft(schema: Any) -> Any:
    """The same schema in draft 2020-12, from any since draft 3."""
    if isinstance(schema, list):
        return list(map(current_draft, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.keys() <= _SAME_IN_EVERY_DRAFT and schema.get("type") != "any":  # as most properties are
        return dict(schema)
    new = {key: value for key, value in schema.items() if key not in ("$schema", "id")}
    for key in _HOLD_SCHEMAS & new.keys():
        new[key] = current_draft(new[key])
    for key in _NAME_SCHEMAS & new.keys():
        if isinstance(new[key], dict):
            new[key] = {name: current_draft(each) for name, each in new[key].items()}
    for strict, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(new.get(strict), bool) and new.pop(strict) and bound in new:
            new[strict] = new.pop(bound)
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], new.pop("additionalItems", {})
    if new.get("type") == "any":
        del new["type"]
    if not isinstance(new.get("required", []), list):
        del new["required"]
    if isinstance(properties := schema.get("properties"), dict):
        marked = [key for key, each in properties.items() if _object(each).get("required") is True]
        if marked:
            new["required"] = list(dict.fromkeys([*new.get("required", ()), *marked]))
    return new


def resolved(schema: Any, root: Schema) -> Schema:
    """A schema with what its own `$ref` points at, if that is within `root`."""
    own = dict(_object(schema))
    if not str(own.get("$ref")).startswith("#/"):
        return own
    target = root
    for step in own.pop("$ref").split("/")[1:]:
        target = _object(target.get(step.replace("~1", "/").replace("~0", "~")))
    return target | own


def object_schema(schema: Schema) -> Schema:
    """A schema whose root is one plain object, and which accepts all that this one does.

    Calls are still checked against the original, whose errors tell the model what it may combine.
    """
    schema = current_draft(schema)
    if _REFUSED_AT_THE_ROOT.isdisjoint(schema):
        return schema if schema.get("type") == "object" else {"properties": {}, **schema, "type": "object"}
    variants, required = _fields(schema, schema, _DEEPEST_ROOT)
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in variants.items()}
    dropped = {*_REFUSED_AT_THE_ROOT, "additionalProperties", "unevaluatedProperties"}
    flat = {key: value for key, value in schema.items() if key not in dropped}
    choices = [_fields(each, schema, _DEEPEST_ROOT)[1] for each in _parts(schema, "anyOf", "oneOf")]
    ways = dict.fromkeys(" + ".join(names) for names in choices)
    if len(ways) > 1 and all(ways):
        flat["description"] = f"{flat.get('description', '')} Give one of: {'; '.join(ways)}.".strip()
    needed = [name for name in required if name in properties]
    return flat | {"type": "object", "properties": properties, "required": needed}


def _fields(schema: Any, root: Schema, depth: int) -> tuple[dict[str, list[Any]], list[str]]:
    """Each property that any branch has, with its shapes, and those that every branch requires."""
    schema = resolved(schema, root)
    variants = {name: [shape] for name, shape in _object(schema.get("properties")).items()}
    own, required = set(variants), [name for name in schema.get("required", ()) if isinstance(name, str)]
    for combinator in COMBINATORS if depth else ():
        branches = [_fields(each, root, depth - 1) for each in _parts(schema, combinator)]
        for shapes, names in branches:
            for name in (name for name in shapes if name not in own):
                known = variants.setdefault(name, [])
                known += [shape for shape in shapes[name] if shape not in known]
            if combinator == "allOf":
                required += names
        if branches and combinator != "allOf":
            required += [name for name in branches[0][1] if all(name in names for _, names in branches)]
    return variants, list(dict.fromkeys(required))


def _parts(schema: Schema, *keys: str) -> list[Any]:
    return [part for key in keys if isinstance(schema.get(key), list) for part in schema[key]]


def _object(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}
