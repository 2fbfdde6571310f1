"""Frozen dataclasses that cost a start less.

`dataclasses` writes and compiles six methods for each frozen class, at every start. A record shares three of
them with all other records, and behaves the same.
"""

from dataclasses import dataclass, field, fields
from reprlib import recursive_repr
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(kind: type[T]) -> type[T]:
    """Do what `@dataclass(frozen=True)` does."""
    for name, method in {"__eq__": _equals, "__hash__": _hash, "__repr__": _describe}.items():
        if not vars(kind).get(name):
            setattr(kind, name, method)
    return dataclass(frozen=True, eq=False, repr=False)(kind)


def _compared(instance: Any) -> tuple[Any, ...]:
    return tuple([getattr(instance, each.name) for each in fields(instance) if each.compare])


def _equals(instance: Any, other: Any) -> Any:
    return _compared(instance) == _compared(other) if type(other) is type(instance) else NotImplemented


def _hash(instance: Any) -> int:
    return hash(_compared(instance))


@recursive_repr()
def _describe(instance: Any) -> str:
    shown = (f"{each.name}={getattr(instance, each.name)!r}" for each in fields(instance) if each.repr)
    return f"{type(instance).__qualname__}({', '.join(shown)})"
