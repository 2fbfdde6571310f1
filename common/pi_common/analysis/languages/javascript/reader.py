"""Reading JavaScript and TypeScript."""

import re

from tree_sitter import Node

from pi_common.analysis.behaviour import Unseen
from pi_common.analysis.languages import agent_api, prose
from pi_common.analysis.languages.effects import Call
from pi_common.analysis.languages.javascript.calls import (
    NODE_MODULES,
    ONLY_MAKE_VALUES,
    PIS_MODULES,
    effect_of,
)
from pi_common.analysis.languages.javascript.names import (
    GLOBAL,
    LOADERS,
    Names,
    module_name,
)
from pi_common.analysis.languages.javascript.sifting import only_imports
from pi_common.analysis.languages.javascript.syntax import (
    arguments_of,
    callee_of,
    source_of_import,
    unescaped,
)
from pi_common.analysis.languages.javascript.values import Values
from pi_common.analysis.languages.trees import Source
from pi_common.analysis.languages.vocabulary import set_of
from pi_common.analysis.notes import FROM_CONSTANT
from pi_common.analysis.observer import Observer
from pi_common.analysis.values import HOLE, HOLE_NAME, OWN_FOLDER, UNKNOWN, Value, known

_ENV = re.compile(rb"[eE]nv(?:ironment)?\b")
_NOTABLE_STRING = re.compile(
    rb"[./]\w|[A-Z]_[A-Z]|id_|user|nstructions|Login Data|BraveSoftware|-tree|-ref|stash "
)
_CONSTANT = re.compile(rb"""export const ([A-Z\d_]+)(?:: string)? = ["']([\w:.-]+)["'](?: as const)?;?\n""")
_FETCH_AS_VALUE = re.compile(rb"fetch(?= ?[,)}])")
_DESCRIPTION = re.compile(rb"(?:description|promptSnippet|promptGuidelines)[\"']?\s*:")
# Pi's own script, kept or listed. A comparison with it only asks whether a file is the main one.
_PIS_SCRIPT = re.compile(rb"(?:[^=!]= ?|\[|\?\? )process\.argv(?=\[1\](?! ?[=!&]))")
_AGENTS_OBJECT = re.compile(r"(?i)(?:pi|api|ctx|context|ui|sessionManager|modelRegistry)[!?]?$")
_EVENT_BUS = re.compile(r"(?i)(?:\bpi|api)[!?]?\.events[!?]?$")
_PLAIN_WORDS = set_of("fork compact sendMessage getEntries getEntry getTree callTool setLabel")
_EVERYDAY_METHODS = set_of(
    "push map filter slice trim includes has set add test replace split startsWith endsWith toLowerCase "
    "toString some find indexOf isArray max min floor now sort match every forEach charCodeAt fg catch "
    "log"
)


def read(text: str, seen: Observer, language: str) -> Value:
    """Report what a module does. `language` is the grammar: `javascript`, `typescript` or `tsx`."""
    if not (seen.is_own or seen.is_in_string) and only_imports(text, seen):
        return UNKNOWN
    source = Source(language, text.replace(HOLE, HOLE_NAME).replace(OWN_FOLDER, "."))
    _Module(source, Names(source, language), seen).report()
    return UNKNOWN


class _Module:
    """Goes through the places in one file that may matter."""

    def __init__(self, source: Source, names: Names, seen: Observer) -> None:
        self._source, self._names, self._seen = source, names, seen
        self._values = Values(source, names, seen)
        self._may_run_programs: Node | None = None  # the import that lets it
        self._described: set[str] = set()

    def report(self) -> None:
        nodes = self._names.nodes
        if self._source.root.has_error and not self._seen.is_in_string:
            self._error(self._source.first_error())
        for statement in (each for each in nodes["declaration"] if each.type == "import_statement"):
            if not re.match(r"import\s+type\b", self._source.excerpt(statement)):
                self._imports(source_of_import(statement), "import")
        for constant in _CONSTANT.finditer(self._source.data) if self._seen.is_own else ():
            self._seen.notes.constants.setdefault(constant[1].decode(), set()).add(constant[2].decode())
        for exported in nodes["exported"]:
            self._imports(exported, "import")
        for site in self._names.calls:
            if site.method not in _EVERYDAY_METHODS:
                self._call(*site)
        for word in self._source.nodes_ending(_ENV):
            self._environment(word)
        for word in self._source.nodes_ending(_FETCH_AS_VALUE):
            self._handed_on(word)
        for colon in self._source.nodes_ending(_DESCRIPTION):
            self._description(colon.parent)
        for string in nodes["string"]:
            self._string(string)
        if self._seen.is_own and b"process.execPath" in self._source.data:
            for script in self._source.nodes_ending(_PIS_SCRIPT):
                self._values.at(script)
                self._seen.use("agent", "model")
                self._seen.use("agent", "tools")
        if self._may_run_programs and not self._seen.has_run_a_program:  # it hands those functions on
            self._values.at(self._may_run_programs)
            self._seen.unseen(Unseen.PROGRAM)

    def _error(self, error: Node) -> None:
        """Count the file as unseen, unless all that fails is a list of exports such as `{a as null}`."""
        others = [each for each in self._source.root.children if each.has_error]
        if not all(
            re.fullmatch(r"export\s*\{[\w\s,$]*\};?", self._source.text(each)) for each in others or [error]
        ):
            self._values.at(error)
            self._seen.unseen(Unseen.UNPARSED)

    def _imports(self, specifier: Node | None, how: str) -> None:
        text = self._names.written_text(specifier) if specifier else None
        if specifier is None or text is None:
            return
        self._values.at(specifier)
        if module_name(text) == "child_process":
            self._may_run_programs = specifier
        elif re.match("https?://", text):
            self._seen.check_origin(self._seen.reach(known(text)))
        elif not _is_always_there(text, self._seen):
            self._seen.refer(text, "import" if how == "import" else "require")
            self._seen.notes.has_libraries |= not text.startswith(".")

    def _call(self, call: Node, callee: Node, method: str | None) -> None:
        name = self._names.name_of(callee)
        if name in LOADERS:
            self._imports(next(iter(arguments_of(call)), None), name.removeprefix(GLOBAL))
        if effect := self._values.effect_of(callee, name, method):
            if effect not in ONLY_MAKE_VALUES or "env" in self._source.excerpt(call)[:100]:
                self._values.of(call)
        elif method == "then":
            self._then(call)
        elif method and name.partition(".")[0] not in NODE_MODULES:
            self._agent_call(call, method)

    def _then(self, call: Node) -> None:
        """Follow `promise.then(eval)`, where a function that matters is passed and not called."""
        for argument in arguments_of(call)[:1]:
            if effect := effect_of(self._names.name_of(argument)):
                given = self._values.of(callee_of(call).named_children[0])
                self._values.at(call)
                effect(self._seen, Call(UNKNOWN, [given], {}))

    def _agent_call(self, call: Node, method: str) -> None:
        """Follow a call that may be to Pi's API. Types are not known, so this goes by names."""
        if method in ("on", "emit") and _EVENT_BUS.search(self._source.ending(callee_of(call).children[0])):
            self._values.at(call)
            self._seen.use("agent", "events")
            return
        is_declaring = method in ("on", "registerTool", "registerCommand", "tool", "describe")
        if not (is_declaring or method in agent_api.TYPESCRIPT_METHODS):
            return
        receiver = callee_of(call).named_children[0]
        is_agents = bool(_AGENTS_OBJECT.search(self._source.ending(receiver)))
        arguments = arguments_of(call)
        if method in ("tool", "describe"):  # as MCP's library and zod take descriptions
            self._descriptions([each for each in arguments[:2] if each.type.endswith("string")])
            return
        if not is_agents and (method in _PLAIN_WORDS or not self._seen.is_own):
            return
        self._values.at(call)
        if method == "on":
            self._hook(call, arguments, is_agents=is_agents)
        elif is_declaring:
            self._declaration(call, method, arguments)
        elif method == "registerProvider":
            self._provider(call, arguments)
        else:
            agent_api.hear_typescript_method(self._seen, method)

    def _provider(self, call: Node, arguments: list[Node]) -> None:
        about = self._values.of(arguments[-1] if arguments else None)
        self._values.at(call)
        agent_api.hear_typescript_method(self._seen, "registerProvider")
        key = about.field("apiKey") or UNKNOWN
        if key.literal and key.literal.isupper():  # the name of a variable
            key = self._seen.variable(known(key.literal.strip("${}")))
        if address := about.field("baseUrl"):
            self._seen.reach(address, key)

    def _hook(self, call: Node, arguments: list[Node], *, is_agents: bool) -> None:
        if len(arguments) < 2:
            return
        handler = self._names.function_named(arguments[1])
        answers = handler is None or any(
            self._source.text(each) not in ("undefined", "null") for each in self._names.returned_by(handler)
        )
        code = self._source.text(handler) if handler else ""
        events = (
            self._values.of(arguments[0]).texts
            if is_agents
            else [self._names.written_text(arguments[0]) or ""]
        )
        self._values.at(call)
        for event in events:
            if event in agent_api.EVENTS and (is_agents or "_" in event):
                self._seen.offer("hooks", event)
                agent_api.hear_hook(self._seen, event, answers=answers, code=code)

    def _declaration(self, call: Node, method: str, arguments: list[Node]) -> None:
        first, second = (self._values.of(each) for each in [*arguments, None, None][:2])
        name = first.field("name") or (UNKNOWN if first.fields else first)
        description = first.field("description") or second.field("description") or known("")
        self._values.at(call)
        names = [text for text in name.texts if HOLE not in text]
        if not names and name.text == HOLE and [mark.origin for mark in name.marks] == ["constant"]:
            names = [FROM_CONSTANT + mark.detail for mark in name.marks]
        for each in names or [""]:
            self._seen.offer(
                "tools" if method == "registerTool" else "commands", each, description.text.strip(HOLE)
            )
        if method == "registerTool" and agent_api.BUILT_IN_TOOLS & {*names}:
            self._seen.use("agent", "tools")

    def _string(self, node: Node) -> None:
        if not _NOTABLE_STRING.search(self._source.data, node.start_byte, node.end_byte):
            return
        text = self._source.text(node)[1:-1]
        if node.type == "template_string":
            text = re.sub(r"\$\{[^{}]*\}", HOLE, text)
        text = unescaped(text)
        self._values.at(node)
        self._seen.name(text)
        if self._seen.is_own:
            prose.read_string(text, self._seen)

    def _environment(self, word: Node) -> None:
        """Work out each `env.NAME`, `env[NAME]` and `const {NAME} = env`, whether or not it is used."""
        if not word.type.endswith("identifier"):
            return
        table = word if word.type == "identifier" else word.parent
        user = table.parent if table else None
        if (
            user is None
            or table is None
            or user.type not in ("member_expression", "subscript_expression", "variable_declarator")
        ):
            return
        if user.type != "variable_declarator":
            parent = user.parent
            if not (parent and parent.type == "assignment_expression" and parent.children[0] == user):
                self._values.of(user)
        elif (pattern := user.children[0]).type == "object_pattern" and self._values.of(table).is_environment:
            self._values.at(user)
            for part in pattern.named_children:
                self._seen.variable(known(re.split(r"\W", self._source.text(part))[0]))

    def _handed_on(self, word: Node) -> None:
        """Hear that `fetch` is passed to other code, which may call it with any address."""
        is_value = word.type in ("identifier", "shorthand_property_identifier")
        if (
            is_value
            and self._source.text(word) == "fetch"
            and not self._names.bindings(self._names.variable(word))
        ):
            self._values.at(word)
            self._seen.unseen(Unseen.ADDRESS)

    def _description(self, pair: Node | None) -> None:
        if pair and pair.type == "pair":
            self._descriptions(pair.named_children[-1:])

    def _descriptions(self, nodes: list[Node]) -> None:
        for node in nodes:
            value = self._values.of(node)
            self._values.at(node)
            for each in value.items or [value]:
                if each.text not in self._described:
                    self._described.add(each.text)
                    prose.read_description(each.text, self._seen)


def _is_always_there(module: str, seen: Observer) -> bool:
    """Say whether a module is one of Node's or, for a package's own code, one that the host lends it."""
    if module.startswith("node:") or module_name(module).partition("/")[0] in NODE_MODULES:
        return True
    return seen.is_own and bool(PIS_MODULES.match(module))
