"""What is dangerous in a command line, judged by its text alone."""

import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

MAX_CHARS, MAX_DEPTH = 200_000, 5
SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"}
_WRAPPERS = {"env", "command", "exec", "nohup", "nice", "time", "timeout", "xargs", "busybox", "find"}
_SEPARATORS = ";&|()`\n"
_GIT_OPTIONS = re.compile(r"^(?:(?:-[Cc]|--git-dir|--work-tree) \S+ |-\S+ )*")
# Programs, what their arguments must match, and why that is worth a question.
RULES = [
    ("rm", r"(^| )(-[a-zA-Z]*[rR]|--recursive)|\*", "deletes many files"),
    ("find", r"(^| )(-delete|-exec(dir)? rm)\b", "deletes many files"),
    ("rsync", r"(^| )--delete", "deletes many files"),
    ("sudo doas su pkexec", "", "runs as another user"),
    ("mkfs wipefs fdisk parted shred", "", "destroys data"),
    ("dd", r"(^| )of=(?!/dev/null)", "overwrites a file or a disk"),
    ("chmod chown chgrp", r"(^| )(-[a-zA-Z]*R|--recursive|0?777\b)", "changes who may use files"),
    ("shutdown reboot halt poweroff killall pkill", "", "stops other programs"),
    ("git", r"^push\b.* (-[a-z]*[fd]\b|--force|--delete|--mirror|[+:]\S)", "rewrites a remote's history"),
    ("git", r"^(reset\b.* --hard|clean\b.* (-[a-zA-Z]*f|--force))", "discards uncommitted work"),
    ("git", r"^(checkout|switch)\b.* (--|\.|-f|--force|--discard-changes)( |$)", "discards uncommitted work"),
    ("git", r"^restore\b(?!.* --staged)|^restore\b.* --worktree", "discards uncommitted work"),
    ("git", r"^(stash (drop|clear)|branch\b.* -D)\b", "discards saved work"),
    ("npm pnpm yarn cargo uv twine pi", r"^(publish|unpublish|upload)\b", "publishes a release"),
    ("terraform tofu pulumi kubectl helm", r"(^| )(destroy|delete|uninstall)\b", "removes infrastructure"),
    ("docker podman", r"(^| )(prune|volume rm)\b", "deletes containers' data"),
    ("psql mysql sqlite3", r"(?i)\b(drop|truncate|delete from) ", "deletes from a database"),
]
_KNOWN = {*SHELLS, "eval", *(program for programs, _, _ in RULES for program in programs.split())}


def dangers(line: str, ask: Sequence[str] = (), allow: Sequence[str] = (), depth: int = 0) -> Iterator[str]:
    """Why the user should be asked. `ask` and `allow` are globs for single commands."""
    if len(line) > MAX_CHARS or depth > MAX_DEPTH:
        yield "is too long or too deeply nested to judge"
        return
    downloads = re.search(r"\b(curl|wget) ", line)
    for words in _commands(line):
        inner = [word[found.start() :] for word in words if (found := re.search(r"\$\(|`", word))]
        if not any(fnmatchcase(" ".join(words), glob) for glob in allow):
            yield from (f"matches {glob}" for glob in ask if fnmatchcase(" ".join(words), glob))
            for program, arguments in _programs(words):
                yield from _broken_rules(program, " ".join(arguments))
                if program in SHELLS or program == "eval":
                    inner += [" ".join(each for each in arguments if not each.startswith("-"))]
                    if downloads:
                        yield "may run a script from the network"
        for each in inner:
            yield from dangers(each, ask, allow, depth + 1)


def _broken_rules(program: str, arguments: str) -> Iterator[str]:
    arguments = _GIT_OPTIONS.sub("", arguments) if program == "git" else arguments
    for programs, pattern, why in RULES:
        if program in programs.split() and re.search(pattern, arguments):
            yield why


def _programs(words: list[str]) -> Iterator[tuple[str, list[str]]]:
    """The program that a command names and, if that runs others, the first of those that has a rule."""
    names = [word.rpartition("/")[2].partition(".")[0] for word in words]
    yield names[0], words[1:]
    if names[0] in _WRAPPERS and (place := next((n for n, x in enumerate(names) if n and x in _KNOWN), 0)):
        yield names[place], words[place + 1 :]


def _commands(line: str) -> Iterator[list[str]]:
    """The words of each simple command, from its program on."""
    line = re.sub(r"(?m)^[ \t]*#.*", "", line.replace("\\\n", ""))
    try:
        tokens = _tokens(line)
    except ValueError:  # an odd quote, as in a comment or a here-document
        tokens = _tokens(re.sub(r"""['"\\]""", "", line))
    words: list[str] = []
    for token in (*tokens, ";"):
        if token and not token.strip(_SEPARATORS):
            if words:
                yield words
            words = []
        elif words or not (token in _KEYWORDS or re.match(r"\w+=(?!.*(\$\(|`))", token)):
            words.append(token)


def _tokens(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.commenters, lexer.whitespace_split = " \t\r", "", True
    return list(lexer)
