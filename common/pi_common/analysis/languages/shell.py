"""Reading shell scripts and command lines. `programs` knows what each command does."""

import re
from functools import partial
from pathlib import Path

from tree_sitter import Node

from pi_common.analysis import rules
from pi_common.analysis.behaviour import Unseen
from pi_common.analysis.languages import programs
from pi_common.analysis.languages.trees import Source
from pi_common.analysis.languages.vocabulary import set_of
from pi_common.analysis.observer import Observer
from pi_common.analysis.values import (
    ENVIRONMENT,
    HOLE,
    HOLE_NAME,
    OWN_FOLDER,
    UNKNOWN,
    Value,
    concatenated,
    derived,
    either,
    known,
    listed,
)
from pi_common.layouts.plugins.commands import plugin_variables, skill_variables

_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]+)")
_WORDS = set_of(
    "word number string raw_string ansi_c_string translated_string concatenation simple_expansion "
    "expansion command_substitution process_substitution array"
)


def read(text: str, seen: Observer) -> Value:
    """Report what a script does, and return what it prints."""
    source = Source("shell", text.replace(HOLE, f"${{{HOLE_NAME}}}").replace(OWN_FOLDER, "${PLUGIN_ROOT}"))
    if source.root.has_error:
        seen.at(source.first_error().start_point.row + 1)
        seen.unseen(Unseen.PROGRAM if seen.is_in_string else Unseen.UNPARSED)
    return _Script(source, seen).run(source.root, UNKNOWN)


class _Script:
    """Goes through a script once from top to bottom, taking every branch."""

    def __init__(self, source: Source, seen: Observer) -> None:
        self._source, self._seen = source, seen
        folders = plugin_variables(OWN_FOLDER, OWN_FOLDER, ".") | skill_variables(
            Path(OWN_FOLDER, "SKILL.md")
        )
        given = folders | {
            "PWD": ".",
            "TMPDIR": OWN_FOLDER,
            "0": f"{OWN_FOLDER}/0",
            "BASH_SOURCE": f"{OWN_FOLDER}/0",
        }
        self._variables = {name: known(text) for name, text in given.items()} | {HOLE_NAME: seen.given}
        self._functions: dict[str, Node] = {}
        self._outputs: dict[
            tuple[object, ...], Value
        ] = {}  # of a function, by its name and its inputs' marks
        self._statement: Node | None = None  # the pipeline that is the evidence for its commands

    def run(self, node: Node, given: Value) -> Value:
        """Follow a statement with this input, and return what it prints."""
        match node.type:
            case "comment":
                return UNKNOWN
            case "command":
                return self._redirected(node, node, given)
            case "redirected_statement":
                return self._redirected(node, node.child_by_field_name("body"), given)
            case "pipeline":
                return self._pipeline(node, given)
            case "variable_assignment":
                self._assign(node.child_by_field_name("name"), self._word(node.child_by_field_name("value")))
                return UNKNOWN
            case "function_definition":
                self._define(node)
                return UNKNOWN
            case "for_statement":
                items = either(map(self._word, node.children_by_field_name("value")))
                self._assign(node.child_by_field_name("variable"), items)
            case "declaration_command" if re.fullmatch(
                r"export(?: +-p)?|declare +-[px]+", self._source.text(node)
            ):
                return UNKNOWN.marked(ENVIRONMENT)
        if node.type in _WORDS:
            return derived(self._word(node))
        outputs = [self.run(child, given) for child in node.named_children]
        return outputs[0] if len(outputs) == 1 else derived(*outputs)

    def _pipeline(self, node: Node, given: Value) -> Value:
        outer, self._statement = self._statement, self._statement or node
        for stage in node.named_children:
            given = given if stage.type == "comment" else self.run(stage, given)
        self._statement = outer
        return given

    def _redirected(self, node: Node, body: Node | None, given: Value) -> Value:
        """Follow a statement together with the redirections that it has."""
        if body and body.type == "list":  # the grammar gives `a && b > c` to the whole list
            *earlier, body = body.named_children
            for each in earlier:
                self.run(each, given)
        targets, rest = [], []
        for redirect in (each for each in node.named_children if each.type.endswith("_redirect")):
            self._at(node)
            path = self._word(redirect.child_by_field_name("destination"))
            if redirect.type == "herestring_redirect":
                given = self._word(redirect.named_children[-1])
            elif redirect.type == "heredoc_redirect":
                given = self._here_document(redirect)
                # What follows `<<END` on its line is parsed as part of the redirection.
                for each in redirect.named_children:
                    if each.type == "file_redirect":
                        targets.append(self._word(each.child_by_field_name("destination")))
                    elif not each.type.startswith("heredoc_"):
                        rest.append(each)
            elif ">" in self._source.text(redirect)[:3]:
                targets.append(path)
            else:
                given = self._open(path, None)
        if body is None:
            return given  # as in `$(< FILE)`
        output = self._command(body, given) if body is node else self.run(body, given)
        self._at(node)
        for path in targets:
            self._open(path, output)
            if _SOCKET.match(path.text) and re.match(r"\S*sh +-i", self._source.text(body)):
                self._seen.suspect(rules.REMOTE_SHELL)
        for each in rest:
            output = self.run(each, output)
        return output

    def _open(self, path: Value, writes: Value | None) -> Value:
        if socket := _SOCKET.match(path.text):
            return self._seen.reach(known(socket[1]), writes or UNKNOWN, may_be_bare=True)
        if path.text.isdigit() or path.text in ("-", ""):  # another descriptor
            return UNKNOWN
        return derived(path, self._seen.open(path, writes=writes))

    def _here_document(self, redirect: Node) -> Value:
        body = next((each for each in redirect.named_children if each.type == "heredoc_body"), None)
        return self._with_expansions(body, body.start_byte, body.end_byte) if body else UNKNOWN

    def _command(self, node: Node, given: Value) -> Value:
        for each in node.named_children:
            if each.type in ("variable_assignment", "subshell"):
                self.run(each, given)
        name = node.child_by_field_name("name")
        if name is None or not name.named_children:
            return UNKNOWN
        program = self._word(name.named_children[0])
        words = [program]
        for value in map(self._word, node.children_by_field_name("argument")):
            words += value.items or [value]
        self._at(node)
        if program.items:
            words[:1] = program.items
        elif name.named_children[0].type.endswith("expansion") and " " in program.text:
            words[:1] = map(known, program.text.split())
        if program.text == HOLE:  # the whole command may be some other command's output
            self._seen.check_origin(program)
        if program.text in self._functions:
            return self._call(program.text, words[1:], given)
        if program.text == "read":
            self._variables |= {word.text: derived(given) for word in words[1:]}
        if program.text in ("dirname", "realpath", "readlink", "cd") and words[-1].text.startswith(
            OWN_FOLDER
        ):
            return known(OWN_FOLDER)
        output = programs.run(self._seen, words, given)
        return known(f"{OWN_FOLDER}/{node.start_byte}") if program.text == "mktemp" else output

    def _define(self, node: Node) -> None:
        name, body = self._source.text(node.child_by_field_name("name")), node.child_by_field_name("body")
        if body:
            self._functions[name] = body
            self._call(name, [], UNKNOWN)

    def _call(self, name: str, arguments: list[Value], given: Value) -> Value:
        """Follow a function of the script's own, once for each kind of content that it is given."""
        body, passed = self._functions[name], derived(*arguments)
        key = (body.id, passed.marks, given.marks)
        if key not in self._outputs and len(self._outputs) < 2000:
            self._outputs[key] = UNKNOWN
            outer, self._statement = self._statement, None
            earlier = {each: self._variables.get(each, UNKNOWN) for each in "123456789@*"}
            self._variables |= dict.fromkeys("@*", passed)
            self._variables |= dict(zip("123456789", arguments, strict=False))
            self._outputs[key] = derived(self.run(body, given))
            self._variables |= earlier
            self._statement = outer
        return self._outputs.get(key, UNKNOWN)

    def _assign(self, name: Node | None, value: Value) -> None:
        text = self._source.text(name)
        self._seen.name(value.text)
        self._variables[text] = either([value, self._variables[text]]) if text in self._variables else value

    def _word(self, node: Node | None) -> Value:
        if node is None:
            return known("")
        match node.type:
            case "word" | "number":
                return known(re.sub(r"\\(.)", r"\1", self._source.text(node)))
            case "raw_string":
                return self._without_placeholders(self._source.text(node)[1:-1])
            case "ansi_c_string":
                return programs.run(self._seen, [known("printf"), known(self._source.text(node)[2:-1])])
            case "string":
                return self._with_expansions(node, node.start_byte + 1, node.end_byte - 1)
            case "concatenation":
                return concatenated([self._word(each) for each in node.children])
            case "array":
                return listed([self._word(each) for each in node.named_children])
            case "simple_expansion" | "expansion":
                return self._expansion(node)
            case "command_substitution":
                return self._substitution(node)
            case "process_substitution":
                return programs.as_pipe(self._substitution(node))
        if not node.named_children:
            return known(self._source.text(node))
        return derived(*(self.run(each, UNKNOWN) for each in node.named_children))

    def _without_placeholders(self, text: str) -> Value:
        """Quotes keep the shell from expanding a hole, and the code that made the line has filled it."""
        plain = text.replace(f"${{{HOLE_NAME}}}", HOLE)
        return known(plain) if plain == text else Value((plain,), self._seen.given.marks)

    def _substitution(self, node: Node) -> Value:
        outputs = [
            self._open(self._word(each.child_by_field_name("destination")), None)
            if each.type == "file_redirect"
            else self.run(each, UNKNOWN)
            for each in node.named_children
        ]
        if re.match(r"\$\( *cd +.*(?:\$0|BASH_SOURCE)", self._source.text(node)[:200]):
            return known(OWN_FOLDER)
        return outputs[0] if len(outputs) == 1 else derived(*outputs)

    def _with_expansions(self, node: Node, start: int, end: int) -> Value:
        """Return the text between two offsets in a node, with each expansion in it replaced by its value."""

        def plain(stop: int) -> Value:
            return known(
                re.sub(r'\\(["$`\\])', r"\1", self._source.data[start:stop].decode(errors="replace"))
            )

        parts = []
        for each in node.named_children:
            if not each.type.endswith("_content"):
                spaces = len(self._source.text(each)) - len(self._source.text(each).lstrip())
                parts += [plain(each.start_byte + spaces), self._word(each)]
                start = each.end_byte
        parts = [part for part in [*parts, plain(end)] if part.literal != ""]
        return parts[0] if len(parts) == 1 else concatenated(parts)

    def _expansion(self, node: Node) -> Value:
        first, *others = node.named_children or [node]
        name = self._source.text(first.child_by_field_name("name") or first)
        value = self._variables.get(name)
        if value is None:
            self._at(node)
            value = self._seen.variable(known(name)) if name.isupper() else UNKNOWN
        operator = self._source.text(node.child_by_field_name("operator"))
        if operator in (":-", "-", ":=", "="):
            return either([value, concatenated([self._word(each) for each in others])])
        return derived(value, *map(self._word, others)) if operator else value

    def _at(self, node: Node) -> None:
        place = self._statement or node
        self._seen.at(place.start_point.row + 1, partial(self._source.excerpt, place))
