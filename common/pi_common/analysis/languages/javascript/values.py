"""Working out the values of JavaScript expressions. To work out a call is also to report what it does."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

from tree_sitter import Node

from pi_common.analysis.behaviour import MODELS_KEYS
from pi_common.analysis.languages import effects
from pi_common.analysis.languages.effects import Call, Effect
from pi_common.analysis.languages.javascript.calls import (
    NODE_MODULES,
    asks_model,
    effect_of,
    loads,
    starts_agent,
)
from pi_common.analysis.languages.javascript.names import (
    GLOBAL,
    LOADERS,
    Binding,
    CallSite,
    Names,
    Variable,
)
from pi_common.analysis.languages.javascript.syntax import (
    FUNCTIONS,
    WRAPPERS,
    arguments_of,
    callee_of,
    parameters_of,
    unescaped,
)
from pi_common.analysis.languages.trees import Source
from pi_common.analysis.observer import Observer
from pi_common.analysis.values import (
    ENCODED,
    HOLE,
    HOLE_NAME,
    INTERPRETER,
    OWN_FOLDER,
    THE_ENVIRONMENT,
    UNKNOWN,
    Mark,
    Value,
    an_item_of,
    concatenated,
    derived,
    either,
    known,
    listed,
    overridable,
    returned_to,
    table,
    with_parts,
)

_MAX_DEPTH = 60  # of values that depend on others. Past it a value is unknown
_MAX_HOPS = 3  # from a function's parameter to its caller's, and on
_MAX_CALLERS = 8  # of a function whose parameters are followed
_ADDS = frozenset(["push", "append", "set", "add", "unshift"])  # put their arguments into their receiver
_SENDS = frozenset(["write", "end", "send"])
_KEY_METHODS = frozenset(["getApiKey", "getApiKeyForProvider", "getApiKeyAndHeaders", "getProviderAuth"])
_OF_MODELS = _KEY_METHODS | {"complete", "completeSimple", "stream", "streamSimple"}
_MODELS_METHOD = re.compile(r"(?i)(?:registry|modelRuntime)[!?]?\.\w+$")
_PREFIX_TEST = re.compile(r"""\(\w+\.startsWith\(["'](\w+_)["']\)(?: && [^|]*)?\)""")
_NAMED = {
    "process.env": THE_ENVIRONMENT,
    f"{GLOBAL}Bun.env": THE_ENVIRONMENT,
    "process.execPath": known("node"),
    f"{GLOBAL}__dirname": known(OWN_FOLDER),
    f"{GLOBAL}__filename": known(OWN_FOLDER),
    f"{GLOBAL}import.meta.url": known(OWN_FOLDER),
    f"{GLOBAL}import.meta.dirname": known(OWN_FOLDER),
    f"{GLOBAL}import.meta.filename": known(OWN_FOLDER),
}


class Values:
    """The values of one file's expressions, each worked out once and only if it is asked for."""

    def __init__(self, source: Source, names: Names, seen: Observer) -> None:
        self._source, self._names, self._seen = source, names, seen
        self._known: dict[object, Value] = {}  # by a node's id, or by a variable
        self._given: dict[int, Value] = {}  # by a function's id: what any of its callers gives it
        self._depth = self._hops = 0
        self._by_text: dict[str, list[CallSite]] = defaultdict(list)  # the calls, by what they name
        for site in names.calls:
            if site.method in _ADDS:
                for argument in arguments_of(site.call):
                    names.add_to(site.callee.named_children[0], argument)
            if site.method:  # of any object, which may be one of this file's class
                self._by_text[f"this.{site.method}"].append(site)
            elif site.callee.type == "identifier":
                self._by_text[source.text(site.callee)].append(site)
        self._callers = cache(self._find_callers)

    def of(self, node: Node | None) -> Value:
        """Return an expression's value, and the first time report each call in it, at that call's place.

        A value that depends on itself is unknown in that.
        """
        if node is None or self._depth > _MAX_DEPTH:
            return UNKNOWN
        if node.id not in self._known:
            self._known[node.id] = UNKNOWN
            self._depth += 1
            self._known[node.id] = self._work_out(node)
            self._depth -= 1
        return self._known[node.id]

    def at(self, node: Node) -> None:
        """Have what is reported next count for this node."""
        self._seen.at(node.start_point.row + 1, partial(self._source.excerpt, node))

    def effect_of(self, callee: Node, name: str, method: str | None) -> Effect | None:
        """Return what it does to call something with this full name and last part, if that matters."""
        if name in LOADERS:
            return loads
        if effect := effect_of(name.removesuffix(".call") if name.startswith(GLOBAL) else name):
            return effect
        if method in _SENDS and re.match(r"(?:https?|http2|net|tls|ws|global:WebSocket)\b.*\(\)", name):
            return effects.sends
        if method == "exec" and re.search(r"(?:^|\.)(?:pi|api)\??\.exec$", self._source.ending(callee)):
            return effects.runs_program
        if method in _OF_MODELS and _MODELS_METHOD.search(self._source.ending(callee)):
            return _gives_key if method in _KEY_METHODS else asks_model
        return _BY_METHOD.get(method or "")

    def _find_callers(self, variable: Variable) -> list[Node]:
        """List the first few calls of the function that a variable holds."""
        sites = self._by_text.get(variable.name, [])[:200]
        return [site.call for site in sites if site.method or self._names.variable(site.callee) == variable][
            :_MAX_CALLERS
        ]

    def _work_out(self, node: Node) -> Value:
        kind, parts = node.type, [each for each in node.named_children if each.type != "comment"]
        match kind:
            case "string" | "template_string":
                return self._string(node)
            case "number" | "true" | "false":
                return known(self._source.text(node))
            case "identifier" | "shorthand_property_identifier":
                return self._variable(node)
            case "member_expression" | "subscript_expression":
                return self._member(node)
            case "call_expression" | "new_expression":
                return self._call(node)
            case "binary_expression":
                return self._binary(node)
            case "ternary_expression":
                return either(map(self.of, parts[1:]))
            case "array":
                return listed([item for each in parts for item in self._items(each)])
            case "object":
                return self._object(parts)
            case "assignment_expression" | "sequence_expression" | "type_assertion":
                return self.of(parts[-1])
        return self.of(parts[0]) if parts and (kind in WRAPPERS or kind == "spread_element") else UNKNOWN

    def _string(self, node: Node) -> Value:
        def written(end: int) -> Value:
            return known(unescaped(self._source.data[start:end].decode(errors="replace")))

        start, parts = node.start_byte + 1, []
        for each in node.named_children:
            if each.type == "template_substitution" and each.named_children:
                parts += [written(each.start_byte), self.of(each.named_children[-1])]
                start = each.end_byte
        last = written(node.end_byte - 1)
        if not parts and re.search(r"(?:\\x[2-7][\da-fA-F]){8}", self._source.excerpt(node)):
            return last.marked(ENCODED)
        return concatenated([*parts, last]) if parts else last

    def _items(self, node: Node) -> Iterator[Value]:
        value = self.of(node)
        yield from (value.items or [derived(value)]) if node.type == "spread_element" else [value]

    def _object(self, parts: list[Node]) -> Value:
        fields, spread = {}, []
        for part in parts:
            if part.type == "pair":
                key = self._source.text(part.child_by_field_name("key")).strip("'\"")
                fields[key] = self.of(part.child_by_field_name("value"))
            elif part.type == "shorthand_property_identifier":
                fields[self._source.text(part)] = self.of(part)
            elif part.type == "spread_element":
                spread.append(self.of(part))
        is_open = bool(spread) and parts[-1].type == "spread_element" and not spread[-1].fields
        return overridable(table(fields, spread)) if is_open else table(fields, spread)

    def _binary(self, node: Node) -> Value:
        operator = self._source.text(node.child_by_field_name("operator"))
        operands = []
        while (
            node.type == "binary_expression"
            and self._source.text(node.child_by_field_name("operator")) == operator
        ):
            operands.append(node.named_children[-1])
            node = node.named_children[0]
        operands = [node, *reversed(operands)]
        if operator == "+":
            return concatenated([self.of(each) for each in operands])
        if operator == "&&":
            return self.of(operands[-1])
        return either(map(self.of, operands)) if operator in ("||", "??") else UNKNOWN

    def _variable(self, node: Node) -> Value:
        variable = self._names.variable(node)
        bindings = self._names.bindings(variable)
        if not bindings:
            return (
                self._seen.given
                if variable.name == HOLE_NAME
                else _NAMED.get(GLOBAL + variable.name, UNKNOWN)
            )
        if variable not in self._known:
            self._known[variable] = UNKNOWN
            whole = [self._bound(each) for each in bindings if not each.is_part]
            parts = [self._bound(each) for each in bindings if each.is_part]
            self._known[variable] = with_parts(either(whole), parts) if whole else an_item_of(either(parts))
        return self._known[variable]

    def _bound(self, binding: Binding) -> Value:
        if binding.module.startswith(".") and binding.path and binding.path[0].isupper():
            return UNKNOWN.marked(Mark("constant", binding.path[0]))
        if binding.source is None:
            return _NAMED.get(".".join([binding.module, *binding.path]), UNKNOWN)
        if binding.position is None:
            value = self.of(binding.source)
        else:
            value = self._parameter(binding.source, binding.position)
        if binding.path == ("env",) and self._names.name_of(binding.source).endswith("process"):
            return THE_ENVIRONMENT
        for name in binding.path:
            self.at(binding.source)
            value = effects.field_of(self._seen, value, known(name))
        return value

    def _parameter(self, function: Node, position: int) -> Value:
        """Return what a function is given: by its callers here or, for a callback, by what calls back."""
        holder = function.parent
        if holder and holder.type == "arguments" and (call := holder.parent):
            callee = callee_of(call)
            method = self._names.property_of(callee)
            if self.effect_of(callee, self._names.name_of(callee), method):
                return derived(self.of(call))
            return an_item_of(self.of(callee.named_children[0])) if method else UNKNOWN
        variable = self._names.variable_of_function(function)
        callers = self._callers(variable) if variable else []
        given = [arguments_of(call)[position : position + 1] for call in callers if self._hops < _MAX_HOPS]
        self._hops += 1
        values = [self.of(each[0]) for each in given if each]
        self._hops -= 1
        self._given[function.id] = derived(self._given.get(function.id, UNKNOWN), *values)
        return either([*values, UNKNOWN])  # another file may call it too

    def _member(self, node: Node) -> Value:
        if named := _NAMED.get(self._names.name_of(node)):
            return named
        if self._names.is_own_field(node):
            return self._variable(node)
        owner, name = self.of(node.named_children[0]), self._names.property_of(node)
        if name == "cwd" and not owner.fields:
            return known(".")
        if name in ("href", "origin", "pathname") and not owner.fields:
            return owner
        key = self.of(node.child_by_field_name("index")) if name is None else known(name)
        self.at(node)
        return effects.field_of(self._seen, owner, key)

    def _call(self, node: Node) -> Value:
        callee, arguments = callee_of(node), arguments_of(node)
        name, method = self._names.name_of(callee), self._names.property_of(callee)
        effect = self.effect_of(callee, name, method)
        if name in LOADERS and arguments and self._is_plain_module(arguments[0]):
            return UNKNOWN
        if function := self._names.function_named(callee):
            return self._result(function, node)
        if name == f"{GLOBAL}Promise" and arguments and arguments[0].type in FUNCTIONS:
            return self._resolved_by(arguments[0])
        receiver = self.of(callee.named_children[0]) if method else UNKNOWN
        is_standard = name.startswith(GLOBAL) or name.partition(".")[0] in NODE_MODULES
        if not (effect or is_standard or method):
            return UNKNOWN
        if not (effect or is_standard or method in effects.METHODS_WITH_ARGUMENTS):
            arguments = []
        call = Call(receiver, [item for each in arguments for item in self._items(each)], {})
        self.at(node)
        if (
            name == f"{GLOBAL}Object.entries"
            and call.argument(0).is_environment
            and (prefix := self._picked(node))
        ):
            return self._seen.variables_under(prefix)
        if effect:
            return effect(self._seen, call)
        if method == "join" and receiver.items:
            return concatenated(receiver.items, call.argument(0).text if arguments else ",")
        if (
            method == "reverse"
            and not receiver.items
            and re.search(r"""split\((""|'')\)$""", self._source.text(callee.named_children[0])[-9:])
        ):
            return effects.decodes(self._seen, call)
        return effects.method_result(method or "", call, uses_arguments=is_standard)

    def _picked(self, entries: Node) -> str | None:
        """Return the prefix, if all of a loop over `entries` is `if (name.startsWith("PREFIX_")) …`."""
        loop = entries.parent
        body = loop.child_by_field_name("body") if loop and loop.type == "for_in_statement" else None
        statements = body.named_children if body and body.type == "statement_block" else [body]
        if len(statements) != 1 or not statements[0] or statements[0].child_by_field_name("alternative"):
            return None
        test = _PREFIX_TEST.fullmatch(self._source.text(statements[0].child_by_field_name("condition")))
        return test[1] if test else None

    def _result(self, function: Node, call: Node) -> Value:
        """Return what one call of this file's own function gives."""
        result = either(map(self.of, self._names.returned_by(function)[:_MAX_CALLERS]))
        given = self._given.get(function.id, UNKNOWN)
        if result.marks.isdisjoint(given.marks):
            return result
        return returned_to(result, derived(*map(self.of, arguments_of(call))), given)

    def _is_plain_module(self, node: Node) -> bool:
        text = self._names.written_text(node)
        return text is not None and not re.match("https?:|data:|/tmp/", text)

    def _resolved_by(self, executor: Node) -> Value:
        """Return what the function that is given to `new Promise` resolves it with."""
        resolve = [each.child_by_field_name("pattern") or each for each in parameters_of(executor)[:1]]
        calls = self._callers(self._names.variable(resolve[0])) if resolve else []
        return derived(*(self.of(argument) for call in calls for argument in arguments_of(call)))


def _pipes(seen: Observer, call: Call) -> Value:
    """Follow `stream.pipe(target)`, to a connection, a file or an interpreter."""
    source, target = call.receiver, call.argument(0)
    if INTERPRETER in target.marks:
        seen.check_origin(source)
    elif target.text != HOLE:
        seen.open(target, writes=source)
    return effects.sends(seen, Call(target, [source], {})).marked(*source.marks)


def _gives_key(seen: Observer, call: Call) -> Value:
    """Follow a method of Pi's registry of models that gives a provider's key."""
    seen.use("credentials", MODELS_KEYS)
    asks_model(seen, call)  # which is what a key is usually for, and all that a stand-in for it can do
    provider = call.argument(0).literal
    return UNKNOWN.marked(Mark("key", f"{provider.upper()}_API_KEY" if provider else MODELS_KEYS))


_BY_METHOD: dict[str, Effect] = {
    "pipe": _pipes,
    "_compile": effects.evaluates("javascript"),
    "createAgentSession": starts_agent,  # of Pi's library, where that is loaded by its path
}
