"""What a call to a well-known function does. JavaScript and Python each have a table of these."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from pi_common.analysis.behaviour import WHOLE_ENVIRONMENT, Unseen
from pi_common.analysis.file_kinds import Language
from pi_common.analysis.languages import programs
from pi_common.analysis.languages.vocabulary import set_of
from pi_common.analysis.observer import Observer, part_of
from pi_common.analysis.values import (
    ENCODED,
    ENVIRONMENT,
    EVERY_NAME,
    HOLE,
    MAX_TEXTS,
    UNKNOWN,
    Value,
    concatenated,
    derived,
    either,
    known,
)

_SAME_TEXT = set_of("toString trim strip rstrip encode decode copy expanduser resolve absolute as_posix")
_TELLS_NOTHING = set_of("includes has test startsWith endsWith startswith endswith indexOf digest hexdigest")
_JOINS = set_of("concat format join update")
METHODS_WITH_ARGUMENTS = _JOINS | set_of(
    "replace replaceAll toString"
)  # whose arguments `method_result` looks at


class Call(NamedTuple):
    """One call, with what is known of its arguments."""

    receiver: Value  # what stands before the last dot
    arguments: Sequence[Value]
    keywords: Mapping[str, Value]

    def argument(self, position: int, *keywords: str) -> Value:
        """Return an argument that may be given by its position or by one of these keywords."""
        if position < len(self.arguments):
            return self.arguments[position]
        return next((self.keywords[each] for each in keywords if each in self.keywords), UNKNOWN)

    @property
    def everything(self) -> list[Value]:
        """All its arguments."""
        return [*self.arguments, *self.keywords.values()]


Effect = Callable[[Observer, Call], Value]  # it reports what the call does, and returns its result


def by_name(table: Sequence[tuple[str, Effect]]) -> Callable[[str], Effect | None]:
    """Return a look-up in a table of effects, each after a pattern for the full names that have it."""
    any_name = re.compile("|".join(f"({pattern})" for pattern, _ in table))

    @lru_cache(maxsize=10_000)
    def effect_of(name: str) -> Effect | None:
        found = any_name.fullmatch(name)
        return table[found.lastindex - 1][1] if found and found.lastindex else None

    return effect_of


def gives(text: str) -> Effect:
    """Return the effect of a function whose result is always this."""
    return lambda seen, call: known(text)


def unseen(what: Unseen) -> Effect:
    """Return the effect of a function that reading cannot follow."""

    def effect(seen: Observer, call: Call) -> Value:
        seen.unseen(what)
        return UNKNOWN

    return effect


def passes_on(seen: Observer, call: Call) -> Value:
    """Follow a function that turns its arguments into another form, such as JSON."""
    result = derived(call.receiver, *call.everything)
    if ENVIRONMENT in result.marks:
        seen.use("credentials", WHOLE_ENVIRONMENT)
    return result


def tells_nothing(seen: Observer, call: Call) -> Value:
    """Follow a function whose result gives nothing of its arguments away, such as their length."""
    return UNKNOWN


def keeps(seen: Observer, call: Call) -> Value:
    """Follow a function whose result is as good as its first argument."""
    return call.argument(0).marked(*derived(*call.everything).marks)


def decodes(seen: Observer, call: Call) -> Value:
    """Follow a function that undoes an encoding."""
    return derived(call.receiver, *call.everything).marked(ENCODED)


def joins_paths(seen: Observer, call: Call) -> Value:
    """Follow a function that makes a path of its arguments."""
    path = concatenated(call.arguments or [known(".")], "/")
    for text in path.texts:
        seen.name(text)
    return path


def folder_of(seen: Observer, call: Call) -> Value:
    """Follow a function that gives the folder of a path."""
    return Value(tuple(text.rpartition("/")[0] or text for text in call.argument(0).texts))


def names_in(seen: Observer, call: Call) -> Value:
    """Follow a function that lists a table's keys. Those of the environment lead to all of its values."""
    return UNKNOWN.marked(EVERY_NAME) if call.argument(0).is_environment else UNKNOWN


def requests(position: int) -> Effect:
    """Return the effect of a function whose argument at this position is a URL, or names a host."""

    def effect(seen: Observer, call: Call) -> Value:
        target = call.argument(position, "url", "uri", "base_url")
        host = target.field("hostname", "host")
        address = host or target.field("url", "baseURL") or target
        return seen.reach(address, *call.everything, may_be_bare=host is not None)

    return effect


def connects(seen: Observer, call: Call) -> Value:
    """Follow a function that opens a connection to a host, which may come before or after a port."""
    first = call.argument(0, "host", "address")
    host = first.field("host", "hostname") or (first.items[0] if first.items else first)
    if host.text.isdigit():
        host = call.argument(1) if len(call.arguments) > 1 else known("localhost")
    return seen.reach(host, *call.everything, may_be_bare=True)


def sends(seen: Observer, call: Call) -> Value:
    """Follow a method that writes to its receiver, which matters if that is a request or a connection."""
    hosts = [mark.detail for mark in call.receiver.marks if mark.origin == "download"]
    if hosts:
        seen.send(either(known(host or HOLE) for host in hosts), *call.everything, may_be_bare=True)
    return derived(call.receiver)


def reads(seen: Observer, call: Call) -> Value:
    """Follow a function that reads the file or folder that it is given."""
    return seen.open(call.argument(0, "path", "file"))


def looks_at(seen: Observer, call: Call) -> Value:
    """Follow a function that asks about a file, and gets none of its content."""
    reads(seen, call)
    return UNKNOWN


def writes(seen: Observer, call: Call) -> Value:
    """Follow a function that changes the file or folder that it is given."""
    path = call.argument(0, "path", "file")
    seen.open(path, writes=derived(*call.everything[1:]))
    return Value(path.texts)  # as a handle or a stream, to which more may be written


def writes_more(seen: Observer, call: Call) -> Value:
    """Follow a method that writes to a file that is open."""
    return (
        seen.open(call.receiver, writes=derived(*call.everything)) if call.receiver.text != HOLE else UNKNOWN
    )


def opens_database(seen: Observer, call: Call) -> Value:
    """Follow a function that opens a database's file, which it may write unless it is told not to."""
    path = call.argument(0, "database")
    if path.text == ":memory:":
        return UNKNOWN
    if not (call.argument(1).field("readonly", "readOnly") or "mode=ro" in path.text):
        writes(seen, call)
    return reads(seen, call)


def copies(seen: Observer, call: Call) -> Value:
    """Follow a function that copies, moves or links its first argument to its second."""
    return seen.open(call.argument(1, "dst"), writes=seen.open(call.argument(0, "src")))


def opens(seen: Observer, call: Call) -> Value:
    """Follow a function that opens a file, for writing if its second argument says so."""
    mode = call.argument(1, "mode").text
    is_read = {*mode} <= {*"rbt"} or (
        len(call.arguments) < 2 and not {"mode", "flags"} & call.keywords.keys()
    )
    return reads(seen, call) if is_read else writes(seen, call)


def runs_line(seen: Observer, call: Call) -> Value:
    """Follow a function that hands a line to the shell."""
    seen.use("process", "sh")
    return seen.evaluate(call.argument(0, "args", "command", "cmd"), "shell")


def runs_program(seen: Observer, call: Call) -> Value:
    """Follow a function that takes a program and a list of its arguments, or one list of both."""
    first, second = call.argument(0, "args"), call.argument(1)
    options = {key: value for each in call.arguments[1:] for key, value in (each.fields or {}).items()}
    options |= call.keywords
    words = [*(first.items or [first]), *(second.items or ())]
    if len(call.arguments) > 1 and second.items is None and second.fields is None:
        words.append(second)
    if options.get("shell", UNKNOWN).text.lower() not in ("false", HOLE):
        return runs_line(seen, Call(UNKNOWN, [concatenated(words, " ")], {}))
    return programs.run(seen, words, options.get("input", UNKNOWN))


def evaluates(language: Language, position: int = 0) -> Effect:
    """Return the effect of a function that runs its argument at this position as code."""

    def effect(seen: Observer, call: Call) -> Value:
        if call.arguments:
            seen.evaluate(call.arguments[position], language)
        return UNKNOWN

    return effect


def field_of(seen: Observer, owner: Value, key: Value) -> Value:
    """Return one field or item of a value. To take one of the environment is to read that variable."""
    if owner.is_environment:
        return seen.variable(key)
    if owner.fields:
        if key.literal is None:
            return either([*islice(owner.fields.values(), MAX_TEXTS), UNKNOWN])
        return owner.fields.get(key.literal, UNKNOWN)
    if owner.items and key.text.isdecimal() and int(key.text[:9]) < len(owner.items):
        return owner.items[int(key.text[:9])]
    if owner.items:
        return derived(owner)
    return UNKNOWN if key.literal in ("length", "status", "status_code", "ok") else derived(owner)


def method_result(method: str, call: Call, *, uses_arguments: bool) -> Value:
    """Guess the result of a call that has no known effect.

    It is made from its receiver and, if the function is the language's own, from its arguments too.
    """
    receiver = call.receiver
    if method in _SAME_TEXT and call.argument(0).text not in ("base64", "hex"):
        return receiver
    if method in ("replace", "replaceAll"):
        return either([receiver, derived(*call.everything)])
    if method in _TELLS_NOTHING:
        return UNKNOWN
    if method in ("split", "splitlines", "match", "search", "findall"):
        return part_of(derived(receiver, *call.everything))
    if uses_arguments or method in _JOINS:
        return derived(receiver, *call.everything)
    return derived(receiver)
