"""What reading can tell of a value in any language: its possible texts, and where its content came from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, product, zip_longest
from typing import Literal, NamedTuple

HOLE = "\0"  # in a text: a part that is known only at run time
HOLE_NAME = "PI_HOLE"  # the variable that stands for a hole, in code that is inside a string
OWN_FOLDER = "\1"  # at the start of a path: the package's folder, its data folder or a temporary one
MAX_TEXTS = 12  # that one value is taken to have
MAX_CHARS = 20_000  # of one text
MAX_ITEMS = 100  # of one list. An unknown one stands for the others
MAX_MARKS = 200


class Mark(NamedTuple):
    """Where some of a value's content came from."""

    origin: Literal[
        "download", "encoding", "environment", "names", "key", "file", "constant", "interpreter", "socket"
    ]
    detail: str = ""  # the host, the kind of secret that the file holds, or the key's or constant's name


ENVIRONMENT = Mark("environment")
EVERY_NAME = Mark("names")  # of the environment's variables, as in a loop over them
ENCODED = Mark("encoding")
SOCKET = Mark("socket")
INTERPRETER = Mark("interpreter")  # it is a process that runs whatever it is given


class Value(NamedTuple):
    """An expression's value. With no arguments, one of which nothing is known."""

    texts: tuple[str, ...] = (HOLE,)  # it is one of these
    marks: frozenset[Mark] = frozenset()
    items: Sequence["Value"] | None = None  # of a list
    fields: Mapping[str, "Value"] | None = None  # of an object or dictionary
    is_environment: bool = False  # it is the table of variables, or a copy of that

    @property
    def text(self) -> str:
        """Its first possible text, preferring one of which something is known."""
        return next((text for text in self.texts if text != HOLE), HOLE)

    @property
    def literal(self) -> str | None:
        """Its text, if it has only one and all of that is known."""
        return self.texts[0] if len(self.texts) == 1 and HOLE not in self.texts[0] else None

    def field(self, *names: str) -> "Value | None":
        """Return the first of these fields that it has."""
        return next(filter(None, map(self.fields.get, names)), None) if self.fields else None

    def marked(self, *marks: Mark) -> "Value":
        """Return it with more marks."""
        return self._replace(marks=self.marks.union(marks)) if marks else self


class _Fields(Mapping[str, Value]):
    """The fields of a value that may be any of several. Each is merged only when it is asked for."""

    def __init__(self, choices: Sequence[Value]) -> None:
        self._choices = choices
        self._names = dict.fromkeys(name for choice in choices for name in choice.fields or ())
        self._merged: dict[str, Value] = {}

    def __getitem__(self, name: str) -> Value:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._merged:
            self._merged[name] = either(choice.field(name) or UNKNOWN for choice in self._choices)
        return self._merged[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


_PLENTIFUL = ("key", "constant", "download")  # the marks that give way to others
UNKNOWN = Value()
THE_ENVIRONMENT = Value(marks=frozenset([ENVIRONMENT]), is_environment=True)


def known(text: str) -> Value:
    """Make the value of a literal."""
    return Value((_cut(text),))


def derived(*sources: Value) -> Value:
    """Make a value of which only this is known: it was made from these."""
    marks = UNKNOWN.marks.union(*[source.marks for source in sources])
    if len(marks) > MAX_MARKS:
        marks = frozenset(sorted(marks, key=lambda mark: (mark.origin in _PLENTIFUL, mark))[:MAX_MARKS])
    return Value(marks=marks) if marks else UNKNOWN


def either(values: Iterable[Value]) -> Value:
    """Make a value that may be any of these."""
    values = list(values)
    if len(values) < 2:
        return values[0] if values else UNKNOWN
    lists = [value.items for value in values if value.items]
    items = lists[0] if lists else None
    if lists and any(value is UNKNOWN for value in values):
        lists.append([UNKNOWN])
    if len(lists) > 1:  # merged place by place
        items = [_either_text(list(filter(None, column))) for column in zip_longest(*lists)]
    fields = _Fields(values) if any(value.fields for value in values) else None
    return _either_text(values)._replace(items=items, fields=fields)


def _either_text(values: Sequence[Value]) -> Value:
    """Merge values without their items and fields."""
    if len(values) == 1:
        return values[0]
    texts = _few(text for value in values for text in value.texts)
    return Value(texts, derived(*values).marks, is_environment=any(each.is_environment for each in values))


def concatenated(parts: Sequence[Value], separator: str = "") -> Value:
    """Make the value of these parts' texts in a row."""
    if parts and "" in parts[0].texts and len(parts[0].texts) > 1:  # as in `(HOME ?? "") + "/x"`
        parts = [parts[0]._replace(texts=_few(text or HOLE for text in parts[0].texts)), *parts[1:]]
    ways = islice(product(*(part.texts for part in parts)), MAX_TEXTS + 1)
    return Value(_few(_joined(way, separator) for way in ways), derived(*parts).marks)


def listed(items: Sequence[Value]) -> Value:
    """Make the value of a list."""
    if len(items) > MAX_ITEMS:
        items = [*items[: MAX_ITEMS - 1], derived(*items[MAX_ITEMS - 1 :])]
    return Value(marks=derived(*items).marks, items=items)


def table(fields: Mapping[str, Value], spread: Sequence[Value] = ()) -> Value:
    """Make the value of an object that has these fields, and those of the `spread` ones."""
    whole: dict[str, Value] = {}
    for value in spread:
        whole |= islice((value.fields or {}).items(), MAX_ITEMS)  # the others are then unknown
    marks = derived(*fields.values(), *spread).marks
    return Value((HOLE,), marks, None, whole | dict(fields), any(value.is_environment for value in spread))


def overridable(value: Value) -> Value:
    """Make the value of an object whose fields something unknown may have replaced."""
    return value._replace(fields=value.fields and _Fields([value, UNKNOWN]))


def an_item_of(value: Value) -> Value:
    """Make the value of a variable that goes through a list."""
    return either(value.items).marked(*value.marks) if value.items else derived(value)


def with_parts(value: Value, parts: Sequence[Value]) -> Value:
    """Make the value of a text, list or object to which these are added later."""
    if not parts:
        return value
    return overridable(value)._replace(
        texts=_few(text.removesuffix(HOLE) + HOLE for text in value.texts),
        marks=derived(value, *parts).marks,
        items=None if value.items is None else listed([*value.items, derived(*parts)]).items,
    )


def returned_to(result: Value, own: Value, others: Value) -> Value:
    """Narrow what a function returns to one call, by dropping the marks that only `others` gave it."""
    foreign = others.marks - own.marks

    def without(value: Value, depth: int) -> Value:
        if value.marks.isdisjoint(foreign):
            return value
        if depth == 3:
            return Value(value.texts, value.marks - foreign)
        return value._replace(
            marks=value.marks - foreign,
            items=value.items and [without(each, depth + 1) for each in value.items],
            fields=value.fields and {key: without(each, depth + 1) for key, each in value.fields.items()},
        )

    return without(result, 0)


def _few(texts: Iterable[str]) -> tuple[str, ...]:
    """Keep the first few texts. A hole stands for the others."""
    distinct = list(dict.fromkeys(texts))
    return tuple(distinct) if len(distinct) <= MAX_TEXTS else (*distinct[: MAX_TEXTS - 1], HOLE)


def _joined(parts: Sequence[str], separator: str) -> str:
    kept, length = [], 0
    for part in parts:
        kept.append(part)
        length += len(part) + len(separator)
        if length > MAX_CHARS:
            break
    return _cut(separator.join(kept).replace(HOLE * 2, HOLE))


def _cut(text: str) -> str:
    return text if len(text) <= MAX_CHARS else text[:MAX_CHARS] + HOLE
