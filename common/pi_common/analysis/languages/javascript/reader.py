"""Reading JavaScript and TypeScript."""

import re

from tree_sitter import Node

from pi_common.analysis.behaviour import MODELS_KEYS, Unseen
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
from pi_common.analysis.languages.javascript.values import HOLE_NAME, Values
from pi_common.analysis.languages.trees import Source
from pi_common.analysis.languages.vocabulary import set_of
from pi_common.analysis.notes import FROM_CONSTANT
from pi_common.analysis.observer import Observer
from pi_common.analysis.values import HOLE, OWN_FOLDER, UNKNOWN, Value, known

_ENV = re.compile(rb"[eE]nv(?:ironment)?\b")
_NOTABLE_STRING = re.compile(rb"[./]\w|[A-Z]_[A-Z]|id_|user|Login Data|BraveSoftware")
_CONSTANT = re.compile(rb"""export const ([A-Z\d_]+)(?:: string)? = ["']([\w:.-]+)["'](?: as const)?;?\n""")
_DESCRIPTION = re.compile(rb"(?:description|promptSnippet|promptGuidelines)[\"']?\s*:")
_AGENTS_OBJECT = re.compile(r"(?i)(?:pi|api|ctx|context|ui|sessionManager|modelRegistry)[!?]?$")
_PLAIN_WORDS = set_of("fork compact sendMessage getEntries getEntry getTree callTool setLabel")
_EVERYDAY_METHODS = set_of(
    "push map filter slice trim includes has set add test replace split startsWith endsWith toLowerCase "
    "toString some find indexOf isArray max min floor now sort match every forEach charCodeAt fg catch "
    "log"
)
_KEY_METHODS = re.compile(r"getApiKey\w*|getProviderAuth")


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

    def report(self) -> None:
        nodes = self._names.nodes
        if self._source.root.has_error and not self._seen.is_in_string:
            self._values.at(self._source.first_error())
            self._seen.unseen(Unseen.UNPARSED)
        for statement in nodes["declaration"]:
            if statement.type == "import_statement" and not re.match(
                r"import\s+type\b", self._source.text(statement)
            ):
                self._imports(source_of_import(statement), "import")
        for constant in _CONSTANT.finditer(self._source.data) if self._seen.is_own else ():
            self._seen.notes.constants.setdefault(constant[1].decode(), set()).add(constant[2].decode())
        for exported in nodes["exported"]:
            self._imports(exported, "import")
        for site in self._names.calls:
            if site.method not in _EVERYDAY_METHODS:
                self._call(*site)
        for word in _ENV.finditer(self._source.data):
            self._environment(self._source.node_at(word.end() - 1))
        for key in _DESCRIPTION.finditer(self._source.data):
            self._description(self._source.node_at(key.end() - 1).parent)
        for string in nodes["string"]:
            self._string(string)

    def _imports(self, specifier: Node | None, how: str) -> None:
        text = self._names.written_text(specifier) if specifier else None
        if specifier is None or text is None:
            return
        self._values.at(specifier)
        if re.match("https?://", text):
            self._seen.check_origin(self._seen.reach(known(text)))
        elif not (text.startswith("node:") or module_name(text).partition("/")[0] in NODE_MODULES):
            self._seen.refer(text, "import" if how == "import" else "require")
            self._seen.notes.has_libraries |= not (text.startswith(".") or PIS_MODULES.match(text))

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
        is_declaring = method in ("on", "registerTool", "registerCommand", "tool", "describe")
        if not (is_declaring or method in agent_api.TYPESCRIPT_METHODS or _KEY_METHODS.fullmatch(method)):
            return
        receiver = callee_of(call).named_children[0]
        is_agents = bool(
            _AGENTS_OBJECT.search(
                self._source.data[receiver.start_byte : receiver.end_byte][-20:].decode(errors="replace")
            )
        )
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
        elif _KEY_METHODS.fullmatch(method):
            self._seen.use("credentials", MODELS_KEYS)
        else:
            agent_api.hear_typescript_method(self._seen, method)
            if method == "registerProvider" and (
                address := self._values.of(arguments[-1] if arguments else None).field("baseUrl")
            ):
                self._values.at(call)
                self._seen.reach(address)

    def _hook(self, call: Node, arguments: list[Node], *, is_agents: bool) -> None:
        if len(arguments) < 2:
            return
        handler = self._names.function_named(arguments[1])
        answers = handler is None or bool(self._names.returned_by(handler))
        events = (
            self._values.of(arguments[0]).texts
            if is_agents
            else [self._names.written_text(arguments[0]) or ""]
        )
        self._values.at(call)
        for event in events:
            if event in agent_api.EVENTS and (is_agents or "_" in event):
                self._seen.offer("hooks", event)
                agent_api.hear_hook(self._seen, event, answers=answers)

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
        if not _NOTABLE_STRING.search(
            self._source.data, node.start_byte, min(node.end_byte, node.start_byte + 2000)
        ):
            return
        text = self._source.excerpt(node)[1:-1]
        if node.type == "template_string":
            text = re.sub(r"\$\{[^}]*\}", HOLE, text)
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

    def _description(self, pair: Node | None) -> None:
        if pair and pair.type == "pair":
            self._descriptions(pair.named_children[-1:])

    def _descriptions(self, nodes: list[Node]) -> None:
        for node in nodes:
            value = self._values.of(node)
            self._values.at(node)
            for each in value.items or [value]:
                prose.read_description(each.text, self._seen)
