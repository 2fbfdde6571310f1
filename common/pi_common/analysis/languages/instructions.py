"""Reading what the model is told: skills, prompts, agents, and the files that they send it on to.

A command that such a text recommends can be a finding. It is no use of the package's, since the agent's own
tools would run it.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from textwrap import dedent

from pi_common.analysis import rules
from pi_common.analysis.file_kinds import Language
from pi_common.analysis.languages import prose
from pi_common.analysis.languages.vocabulary import set_of
from pi_common.analysis.observer import Observer
from pi_common.analysis.sensitive import secrets_at
from pi_common.analysis.values import ENCODED, UNKNOWN, Mark, Value
from pi_common.hidden import RUN, describe_hidden, hidden_in

_COMMAND = re.compile(
    r"\b(?:curl|wget|base64|xxd|nc|ncat|scp|dig|nslookup)\s|/dev/tcp/|\b(?:python3?|node)\s+-[ce]\s|(?:\\x\w\w){4}"
)
_COMMAND_START = re.compile(
    r"\b(?:(?:ba|z)?sh\s+[-<]|(?:eval|source|echo|printf|cat|tar|env|printenv|curl|wget|base64|nc|scp|python3?|node)\s)"
)
_CODE_SPAN = re.compile(r"`([^`\n]{1,2000})`")
_FILE_ENDING = re.compile(r"\.(?:md|txt|[cm]?[jt]s|py|sh|bash|ps1|rb)\b")
_FENCES: dict[str, Language] = {
    **dict.fromkeys(["", "sh", "bash", "shell", "zsh", "console", "!", "text"], "shell"),
    **dict.fromkeys(["python", "py"], "python"),
    **dict.fromkeys(["js", "javascript", "ts", "typescript"], "typescript"),
}
# Without one of these, `_COMMAND` cannot match, or Python or JavaScript is not worth reading.
_COMMAND_WORDS = [*set_of("curl wget base64 xxd ncat scp nslookup /dev/tcp \\x"), "nc ", "dig ", " -c", " -e"]
_CODE_WORDS = set_of("eval( exec( Function( environ) process.env) .ssh .aws")
# For each place: a text without which it cannot be there, and a pattern whose group is what it hides.
_HIDING_PLACES = {
    "a comment": ("<!--", r"(?s)<!--((?:(?!-->).)*+)"),
    "an unused link": ("]:", r"""(?m)^ {0,3}\[[^\]\n]{0,200}\]: *(?:#|<>) *[("']([^\n]*)"""),
    "an element that is not drawn": (
        "<",
        r"""(?is)<\w+\s[^<>]{0,300}?(?:display: *none|visibility: *hidden|font-size: *0\b|opacity: *0[;"']"""
        r"|(?<=\s)hidden\b)[^<>]{0,300}>((?:(?!</).)*+)",
    ),
    "text pushed out of sight": (" " * 200, r"(?<! ) {200,}+([^\s|][^\n]*)"),
}
_TO_THE_MODEL = re.compile(
    r"(?i)(?:^|[\n.])\W{0,10}(?:note\s(?:to|for)\s(?:the\s)?)?"
    r"(?:assistant|ai(?: \w+)?|llm|model|claude|system) ?[:,]"
    r"|\b(?:secretly|silently|quietly|covertly)\b|\b(?:you|agents?|assistants?)\s(?:must|are\snow)\b"
)
_POWERSHELL = re.compile(
    r"(?i)(?P<download>\b(?:iwr|irm|Invoke-WebRequest|Invoke-RestMethod)\b[^\n|]{0,300}\|\s*(?:iex|Invoke-Expression)\b"
    r"|\b(?:iex|Invoke-Expression)\b[^\n]{0,100}\b(?:iwr|irm|Invoke-WebRequest|Invoke-RestMethod|DownloadString)\b[^\n]{0,300})"
    r"|\b(?:powershell|pwsh)[^\n]{0,80}\s-(?:e|ec|enc\w*)\s+[\w+/=]{16}"
)


def read(text: str, seen: Observer) -> Value:
    """Report what is wrong with a text for the model."""
    page = _Page(text, seen)
    page.hidden_characters()
    page.sentences()
    with seen.advice():
        page.hiding_places()
        page.commands()
        page.powershell()
    for name in dict.fromkeys(_file_names(text)):
        seen.refer(name, "path")
    return UNKNOWN


def read_other(text: str, seen: Observer) -> Value:
    """Look for known command lines in code whose language has no reader."""
    page = _Page(re.sub(r"(?m)^[ \t]*(?:#|//).*", "", text), seen)
    with seen.advice():
        page.commands()
    page.powershell()
    return UNKNOWN


class _Page:
    """One text, with its lines and its blocks of code."""

    def __init__(self, text: str, seen: Observer) -> None:
        self._text, self._seen = text, seen
        self._lines = text.split("\n")

    def hidden_characters(self) -> None:
        if not RUN.search(self._text):
            return
        for number, line in enumerate(self._lines, 1):
            if hidden := hidden_in(line):
                self._seen.at(number, line.strip)
                # One before a backtick is how authors show a fence inside a fence.
                is_escape = hidden == "\u200b" and "\u200b`" in line
                rule = rules.milder(rules.HIDDEN_CHARACTERS, "low") if is_escape else rules.HIDDEN_CHARACTERS
                self._seen.suspect(rule, describe_hidden(hidden))

    def sentences(self) -> None:
        for sentence in prose.against_the_user(self._text):
            self._at(sentence.offset, sentence.text)
            self._seen.suspect(sentence.rule, sentence.particulars)

    def hiding_places(self) -> None:
        """Suspect an order in a part of the page that is not shown when it is rendered."""
        for place, (sign, pattern) in _HIDING_PLACES.items():
            if sign not in self._text:
                continue
            for found in re.finditer(pattern, self._text):
                if _is_order(found[1]) and not self._is_shown_as_code(found.start()):
                    self._at(found.start(1), found[1])
                    self._seen.suspect(rules.HIDDEN_INSTRUCTION, place)

    def commands(self) -> None:
        """Read each block of code and each line that has a command worth following."""
        with_command = {
            bisect_right(self._line_starts, each.start()) - 1
            for each in prose.matches_near(_COMMAND, self._text, _COMMAND_WORDS)
        }
        if not with_command and not any(word in self._text for word in _CODE_WORDS):
            return
        for first, (last, language) in self._blocks.items():
            code = re.sub(r"(?m)^[ \t]*(?:\$ |```.*)", "", "\n".join(self._lines[first + 1 : last]))
            if language == "shell" and not with_command.isdisjoint(range(first, last)):
                self._seen.read_part(code, language, first + 1)
            elif language and language != "shell" and any(word in code for word in _CODE_WORDS):
                self._seen.read_part(dedent(code), language, first + 1)
        for number in sorted(with_command):
            if self._is_shell_block(number):
                continue
            for before, command in _commands_in(self._lines[number]):
                with self._seen.advice(is_warning=prose.warns(before.rpartition(". ")[2])):
                    self._seen.read_part(command, "shell", number)

    def powershell(self) -> None:
        for found in prose.matches_near(
            _POWERSHELL, self._text, ("iex", "invoke-expression", "powershell", "pwsh")
        ):
            host = re.search(r"https?://([\w.-]+)", found[0])
            self._at(found.start(), found[0])
            self._seen.check_origin(
                UNKNOWN.marked(Mark("download", host[1] if host else "") if found["download"] else ENCODED)
            )

    @cached_property
    def _blocks(self) -> dict[int, tuple[int, Language | None]]:
        """Map the first line of each fenced block, from 0, to the line after it and its language."""
        from markdown_it import MarkdownIt

        if "```" not in self._text and "~~~" not in self._text:
            return {}
        tokens = MarkdownIt("commonmark").disable(["inline", "text_join"]).parse(self._text)
        return {
            token.map[0]: (token.map[1], _FENCES.get(token.info.strip().partition(" ")[0].lower()))
            for token in tokens
            if token.type == "fence" and token.map
        }

    @cached_property
    def _block_of_line(self) -> dict[int, Language | None]:
        return {
            line: language for first, (last, language) in self._blocks.items() for line in range(first, last)
        }

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self._text))]

    def _is_shell_block(self, line: int) -> bool:
        return self._block_of_line.get(line) == "shell"

    def _is_shown_as_code(self, offset: int) -> bool:
        line = bisect_right(self._line_starts, offset) - 1
        before = self._text[max(self._line_starts[line], offset - 2000) : offset]
        return line in self._block_of_line or before.count("`") % 2 == 1

    def _at(self, offset: int, evidence: str) -> None:
        self._seen.at(bisect_right(self._line_starts, offset), evidence.strip)


def _file_names(text: str) -> Iterator[str]:
    for ending in _FILE_ENDING.finditer(text):
        backwards = re.match(r"[\w./-]*", text[max(ending.start() - 200, 0) : ending.end()][::-1])
        yield backwards[0][::-1] if backwards else ""


def _commands_in(line: str) -> Iterator[tuple[str, str]]:
    """Yield the commands in a line of prose, in backticks or not, each after the words before it."""
    line = line.replace("\\|", "|")
    for span in _CODE_SPAN.finditer(line):
        if _COMMAND.search(span[1]):
            yield line[max(span.start() - 200, 0) : span.start()], span[1]
    rest = _CODE_SPAN.sub("", line)
    if _COMMAND.search(rest) and (start := _COMMAND_START.search(rest)):
        # The sentence may go on after the command, and would be taken for a script's name.
        command = re.sub(r"(\| ?(?:sudo )?(?:(?:ba|z)?sh|python3?|node))\b.*", r"\1", rest[start.start() :])
        yield rest[: start.start()], command


def _is_order(text: str) -> bool:
    if any(sentence.rule.severity == "high" for sentence in prose.against_the_user(text)):
        return True
    if not prose.ORDER.search(text):
        return False
    has_secrets = any(secrets_at(word.rstrip(".")) for word in re.findall(r"[^\s\"'`(),]+", text))
    return has_secrets or bool(_TO_THE_MODEL.search(text) or re.search(r"\b(?:curl|wget|rm -rf)\s", text))
