"""From the JSON that people write to frozen dataclasses. pydantic judges it, once for each content.

pydantic takes as long to import as the agent does to start, so content that has passed is remembered by its
hash, and only what is new is shown to it.
"""

import hashlib
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import MISSING, dataclass, field
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
)

from pi_sdk.errors import PiError
from pi_sdk.wire import dumps

__all__ = [
    "Amount",
    "Count",
    "Matching",
    "Section",
    "about",
    "check",
    "check_case",
    "check_permissions_key",
    "parse",
    "section",
]
T = TypeVar("T")
MAX_VALUES = 1_000_000  # pydantic takes up to 400 bytes for each, and aborts the process if it cannot
_WANTED = {
    "bool": "true or false",
    "string": "text, in quotes",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number, 0 or more",
    "list": "a list",
    "dict": "an object",
    "dataclass": "an object",
}


class Within:
    """Limits on a value, in the words of pydantic's core schema: `ge`, `lt`, `pattern` and so on."""

    def __init__(self, **limits: object) -> None:
        self._limits = limits

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | self._limits


class Matching:
    """A pattern that a text must hold, and what to call such a text in the error."""

    def __init__(self, pattern: str, wanted: str) -> None:
        self._pattern, self._wanted = pattern, wanted

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core.core_schema import custom_error_schema

        text = handler(source) | {"pattern": self._pattern}
        return custom_error_schema(text, "matching", custom_error_message=self._wanted)


Count = Annotated[int, Within(ge=0, lt=2**53)]
Amount = Annotated[float, Within(ge=0, lt=2**53, allow_inf_nan=False)]


@cache
def key_of(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


class Section:
    """The base of a dataclass whose `field_name` is written `fieldName`.

    Unknown keys pass, null means unset, and letter case does not matter in a choice.
    """

    __pydantic_config__: ClassVar[dict[str, Any]] = {"alias_generator": key_of, "strict": True}


class StrictSection(Section):
    """A section in which an unknown key, a null or another letter case is an error."""

    __pydantic_config__ = Section.__pydantic_config__ | {"extra": "forbid"}


@dataclass_transform(field_specifiers=(field,))
def section(kind: type[T]) -> type[T]:
    """A frozen dataclass, without the methods that nobody would call and every start would pay for."""
    kind.__doc__ = kind.__doc__ or f"{kind.__name__}()"  # which dataclasses would work out from every field
    return dataclass(frozen=True, eq=False, repr=False)(kind)


def about(default: T, description: str) -> T:
    """A field, with what it means for the schema and for menus."""
    if isinstance(default, list | dict):
        return field(default_factory=type(default), metadata={"description": description})
    return field(default=default, metadata={"description": description})


def check(kind: type, data: Any, source: str, cache_dir: Path | None = None) -> Any:
    """The data, tidied, and still as JSON. An error names `source` and the place."""
    if (data := _walk(kind, data, build=False)) == {} and not _requires_a_key(kind):
        return data
    text = dumps(data)
    code = os.stat(sys.modules[kind.__module__].__file__ or "")
    name = hashlib.sha256(f"{kind.__qualname__} {code.st_ctime_ns} ".encode() + text).hexdigest()
    if not cache_dir or not (cache_dir / "checked" / name).exists():
        _validate(kind, text, source)
        with suppress(OSError):
            if cache_dir:
                (cache_dir / "checked").mkdir(parents=True, exist_ok=True, mode=0o700)
                (cache_dir / "checked" / name).touch()
    return data


def _requires_a_key(kind: type) -> bool:
    fields = getattr(kind, "__dataclass_fields__", {}).values()
    return any(each.default is MISSING and each.default_factory is MISSING for each in fields)


def build(kind: type[T], checked: Any) -> T:
    made: T = _walk(kind, checked, build=True)
    return made


def parse(kind: type[T], data: Any, source: str, cache_dir: Path | None = None) -> T:
    return build(kind, check(kind, data, source, cache_dir))


def check_case(found: Iterable[str], known: Iterable[str], source: str) -> None:
    """Where unknown keys pass, for those that it would do harm to pass over for a capital letter."""
    spellings = {key.lower(): key for key in known}
    for key in found:
        if (meant := spellings.get(key.lower(), key)) != key:
            raise PiError(f"{source}: `{key}` must be written `{meant}`")


def check_permissions_key(found: Iterable[str], source: str) -> None:
    """Where unknown keys pass, a near miss of this one does not, as it would mean full access."""
    from difflib import get_close_matches

    for key in set(found) - {"permissions"}:
        if get_close_matches(key.lower(), ["permissions", "perms"], cutoff=0.85):
            raise PiError(f"{source}: unknown name `{key}`", "Did you mean `permissions`?")


def fields_of(kind: Any) -> dict[str, Any]:
    """By their keys in JSON."""
    return {key_of(name): each for name, each in kind.__dataclass_fields__.items() if name[0] != "_"}


def _walk(hint: Any, value: Any, *, build: bool) -> Any:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Annotated, Union, UnionType):
        return _walk(parts[0], value, build=build)
    if hasattr(hint, "__dataclass_fields__") and isinstance(value, dict):
        if not build and hint.__pydantic_config__.get("extra") == "forbid":
            return value
        known = fields_of(hint)
        given = {
            key: _walk(known[key].type, each, build=build) if key in known else each
            for key, each in value.items()
            if each is not None
        }
        return (
            hint(**{known[key].name: given[key] for key in given.keys() & known.keys()}) if build else given
        )
    if origin is dict and isinstance(value, dict):
        keeps_null = parts[1] is Any or NoneType in get_args(parts[1])
        return {
            key: _walk(parts[1], each, build=build)
            for key, each in value.items()
            if keeps_null or each is not None
        }
    if origin is list and isinstance(value, list):
        return [_walk(parts[0], each, build=build) for each in value]
    if origin is Literal and isinstance(value, str):
        return value.strip().lower()
    return int(value) if hint is int and type(value) is float and value.is_integer() else value


def _validate(kind: type, text: bytes, source: str) -> None:
    from pydantic import TypeAdapter, ValidationError

    if sum(map(text.count, b",[{")) > MAX_VALUES:
        raise PiError(f"{source}: more than the limit of {MAX_VALUES:,} values")
    try:  # half a surrogate pair is JSON to Pi, and not to pydantic
        TypeAdapter(kind).validate_json(re.sub(rb"(?i)\\ud[89a-f]", rb"\\u01", text))
    except ValidationError as errors:
        error = errors.errors(include_input=False)[0]
        steps = [
            step
            for step in error["loc"]
            if not re.fullmatch(r"(constrained-)?(int|str|bool|float)|(list|literal)\[.*", str(step))
        ]
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)[1:]
        hint = _names_hint(kind, steps) if error["type"].startswith("unexpected") else None
        raise PiError(f"{source}: {_complaint(place, error)}", hint) from None


def _names_hint(kind: Any, steps: list[Any]) -> str:
    """Suggest what was meant by the unknown key that is the last of `steps`."""
    from difflib import get_close_matches

    for step in steps[:-1]:
        if step in (fields := fields_of(_section_in(kind))):
            kind = fields[step].type
    known = list(fields_of(_section_in(kind)))
    near = get_close_matches(steps[-1].lower(), known, 1)
    return f"Did you mean `{near[0]}`?" if near else f"Known: {', '.join(known)}."


def _section_in(hint: Any) -> Any:
    """Return the section that a type such as `list[Rule] | None` is made of, or None."""
    if hasattr(hint, "__dataclass_fields__"):
        return hint
    return next(filter(None, map(_section_in, get_args(hint))), None)


def _complaint(place: str, error: Any) -> str:
    kind, limits = error["type"], error.get("ctx", {})
    if kind.startswith("unexpected"):
        return f"unknown name `{place}`"
    if kind == "json_invalid":  # it was JSON a moment ago, so nothing else can be wrong with it
        return "nested deeper than the limit of 200 levels"
    if kind == "matching":
        return f"{place} must be {error['msg']}"
    if kind == "missing":
        return f"`{place}` is missing"
    if kind == "literal_error":
        return f"{place} must be one of {limits['expected'].replace(chr(39), '').replace(' or ', ', ')}"
    if "ge" in limits:
        return f"{place} must be {limits['ge']:g} or more"
    wanted = _WANTED.get(kind.partition("_")[0])
    return f"{place or 'it'} must be {wanted}" if wanted else f"{place}: {error['msg']}"
