"""Frozen dataclasses that cost a start less.

`dataclasses` writes and compiles six methods for each frozen class, at every start. A record shares three of
them with all other records, and behaves the same.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from reprlib import recursive_repr
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(kind: type[T]) -> type[T]:
    """Do what `@dataclass(frozen=True)` does."""
    for name, method in {"__eq__": _equals, "__hash__": _hash, "__repr__": _describe}.items():
        if not vars(kind).get(name):
            setattr(kind, name, method)
    kind.__doc__ = kind.__doc__ or f"{kind.__name__}()"  # which dataclasses would work out from every field
    return dataclass(frozen=True, eq=False, repr=False)(kind)


@cache
def _getter(kind: Any) -> Callable[[Any], Any]:
    """Return the function that gives an instance's class, and the fields that it is compared by."""
    return attrgetter("__class__", *(each.name for each in fields(kind) if each.compare))


def _equals(instance: Any, other: Any) -> Any:
    compared = _getter(instance.__class__)
    return compared(instance) == compared(other) if type(other) is type(instance) else NotImplemented


def _hash(instance: Any) -> int:
    return hash(_getter(instance.__class__)(instance))


@recursive_repr()
def _describe(instance: Any) -> str:
    shown = (f"{each.name}={getattr(instance, each.name)!r}" for each in fields(instance) if each.repr)
    return f"{type(instance).__qualname__}({', '.join(shown)})"
