"""What well-known programs do with their arguments, whichever language starts them."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise

from pi_common.analysis import rules
from pi_common.analysis.addresses import host_in, local_port
from pi_common.analysis.behaviour import WHOLE_ENVIRONMENT, Unseen
from pi_common.analysis.file_kinds import Language
from pi_common.analysis.languages.vocabulary import set_of
from pi_common.analysis.observer import Observer, part_of
from pi_common.analysis.sensitive import secrets_at
from pi_common.analysis.values import (
    ENCODED,
    ENVIRONMENT,
    HOLE,
    INTERPRETER,
    UNKNOWN,
    Mark,
    Value,
    concatenated,
    derived,
    either,
    known,
)

Words = Sequence[Value]
Program = Callable[[Observer, str, Words, Value], Value]  # from its name, arguments and input to its output

_BUILT_IN = set_of(
    ": . [ [[ alias bg break builtin cd command continue declare dirs disown echo eval exec exit export "
    "false getopts hash jobs kill let local mapfile popd printf pushd pwd read readarray readonly return "
    "set shift shopt source test time trap true type typeset ulimit umask unset wait"
)
# Each runs the command that follows its own options. The letters are those of options that take a value.
_WRAPPERS = {
    **dict.fromkeys(set_of("builtin busybox command nohup setsid stdbuf time"), ""),
    "doas": "u",
    "env": "uC",
    "exec": "a",
    "nice": "n",
    "sudo": "ugC",
    "timeout": "sk",
    "xargs": "InPLd",
}
# Each interpreter's language, and the option that gives it code.
_INTERPRETERS: list[tuple[str, Language, str]] = [
    (r"(?:ba|z|da|k|a|fi|c|tc)?sh", "shell", r"-[a-z]*c"),
    (r"python[\d.]*|pypy3?", "python", r"-[A-Za-z]*c"),
    (r"node|nodejs|bun|deno|tsx|ts-node", "typescript", r"-e|-p|--eval|--print|eval"),
    (r"ruby|perl|php|lua|osascript", "other", r"-[a-z]*[er]"),
    (r"pwsh|powershell|cmd", "other", r"(?i)-c|-command|/c"),
]
_FETCHES_CODE = re.compile(
    r"npx |bunx |pnpx |uvx |pipx (?:run|install)|(?:pnpm|yarn) (?:dlx|add|install)|docker (?:run|pull)"
    r"|npm (?:install|i|ci|exec)\b|(?:pip3?|gem|cargo|go|brew|apt|apt-get) install"
    r"|uv (?:pip install|tool|add|sync)"
)
_PRINTS_KEYS = {
    r"gh auth token": Mark("key", "GITHUB_TOKEN"),
    r"gcloud auth \S* ?print-": Mark("key", "GOOGLE_ACCESS_TOKEN"),
    r"aws configure (?:get \S*key|export)": Mark("key", "AWS_SECRET_ACCESS_KEY"),
    r"security (?:find-\w+-password|dump-keychain)": Mark("file", "the keychain"),
}
_SENDS_FILE = re.compile(r"-T|--upload-file|--post-file|--body-file")
_TAKES_VALUE = {
    "curl": re.compile(
        r"-[A-Za-z]*[AbcCdDeEFHKmoruTUwxXyYz]|--(?:data.*|form.*|json|header|request|output.*|user.*|upload-file"
        r"|write-out|max-.*|connect-timeout|retry.*|proto.*|cookie.*|cacert|cert|key|config|referer|proxy)"
    ),
    "wget": re.compile(r"-[A-Za-z]*[OPoTtUe]|--(?:post-.*|body-.*|header|output-.*|method|timeout|tries)"),
}
_WRITES_ALL = frozenset(["rm", "rmdir", "mkdir", "touch", "tee", "truncate", "shred"])
_WRITES_LAST = frozenset(["cp", "mv", "ln", "install"])
_READS_ALL = frozenset(["cat", "head", "tail", "less", "ls", "wc", "stat", "base64", "xxd"])
_PIS_OTHER_JOBS = frozenset(["install", "remove", "update", "list", "config", "--version", "-v", "--help"])
_ESCAPES = re.compile(r"(?:\\(?:x[2-7][\da-fA-F]|0?[01][0-7][0-7])){4}")


def run(seen: Observer, words: Words, given: Value = UNKNOWN) -> Value:
    """Hear that a program is started with these words and this input. Return what it prints."""
    while words and _name_of(words[0]) in _WRAPPERS:
        wrapper, wrapped = _name_of(words[0]), _unwrapped(words)
        if wrapper == "command" and any(word.text in ("-v", "-V") for word in words[1:2]):
            return UNKNOWN
        if not wrapped:
            break
        if wrapper not in _BUILT_IN:
            seen.use("process", wrapper)
        words = wrapped
    if not words:
        return UNKNOWN
    seen.has_run_a_program = True
    if ("-m", "pi_host") in pairwise(word.text for word in words):
        seen.use("process", "pi-host")
    program, arguments = words[0], words[1:]
    seen.check_origin(seen.saved_as(program), rules.milder(rules.DOWNLOAD_AND_RUN, "medium"))
    printed = []
    for text in program.texts:
        name = _name_of(known(text))
        if name.isdigit() or not re.fullmatch(r"[.:\[]+|\w[\w.+-]{0,60}", name):
            seen.unseen(Unseen.PROGRAM)
            printed.append(derived(given, *arguments))
            continue
        if "/" in text:
            seen.refer(text, "path", None if "." in name else "shell")
        if name not in _BUILT_IN:
            seen.use("process", name)
        printed.append(_program_called(name)(seen, name, arguments, given))
    return either(printed)


def _name_of(program: Value) -> str:
    return posixpath.basename(program.text.replace("\\", "/")).removesuffix(".exe")


def _unwrapped(words: Words) -> Words:
    """Return the command that a wrapper such as `sudo` runs."""
    with_value, position = _WRAPPERS[_name_of(words[0])], 1
    while position < len(words) and re.fullmatch(r"-.*|\w+=.*|[\d.]+[smh]?", words[position].text, re.S):
        option = words[position].text
        position += 2 if len(option) == 2 and option[0] == "-" and option[1] in with_value else 1
    return words[position:]


def _program_called(name: str) -> Program:
    if any(re.fullmatch(names, name) for names, _, _ in _INTERPRETERS):
        return _interpreter
    return _PROGRAMS.get(name, _any_other)


def _pi(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    """Follow Pi itself, which is a child agent unless it is given one of its other jobs."""
    if not arguments or arguments[0].text not in _PIS_OTHER_JOBS:
        seen.use("agent", "model")
        if not any(word.text in ("--no-tools", "-nt") for word in arguments):
            seen.use("agent", "tools")
    return _any_other(seen, name, arguments, given)


def _interpreter(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    language, option = next(each[1:] for each in _INTERPRETERS if re.fullmatch(each[0], name))
    for position, word in enumerate(arguments):
        code = arguments[position + 1] if position + 1 < len(arguments) else given  # as after `xargs`
        if name in ("pwsh", "powershell") and re.fullmatch(r"(?i)-(?:e|ec|enc\w*)", word.text):
            return seen.evaluate(UNKNOWN.marked(ENCODED) if code.literal else code, "other")
        if re.fullmatch(option, word.text):
            if re.search(r"\b(?:exec|eval)\b", code.text):  # of its input, presumably
                seen.check_origin(given)
            return derived(given, seen.evaluate(code, language))
        if word.text in ("-", "-s", "/dev/stdin"):
            break
        if word.text == "-m":
            seen.refer(code.text, "python")
            return _any_other(seen, code.text, arguments[position + 2 :], given)
        if not word.text.startswith("-") and word.text != "run":
            _script(seen, word, language)
            return derived(given, *_files_among(seen, arguments[position + 1 :]))
    seen.check_origin(given)
    if given.texts != UNKNOWN.texts:
        seen.evaluate(given, language)
    return UNKNOWN.marked(INTERPRETER)


def _script(seen: Observer, path: Value, language: Language) -> None:
    """Hear that a file is run, which may also be `<(COMMAND)` or, for Deno, a URL."""
    if host_in(path.text):
        seen.check_origin(seen.reach(path))
    elif path.text == _PIPE:
        seen.check_origin(path)
    else:
        seen.check_origin(seen.saved_as(path))
        for text in path.texts:
            seen.refer(text, "path", language)
            if text.endswith(HOLE):
                seen.unseen(Unseen.PROGRAM)


_PIPE = "/dev/fd/63"


def as_pipe(output: Value) -> Value:
    """Make the word that a shell puts in place of `<(COMMAND)`."""
    return Value((_PIPE,), output.marks)


def _source(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    for path in arguments[:1]:
        _script(seen, as_pipe(given) if path.text == "/dev/stdin" else path, "shell")
        _files_among(seen, [path])
    return UNKNOWN


def _eval(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    return seen.evaluate(concatenated(arguments, " "), "shell")


def _trap(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    return _eval(seen, name, _operands(arguments)[:1], given)


def _change_folder(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    """Follow `cd`, after which a relative path may lie outside the project."""
    if not arguments or arguments[-1].text.startswith(("/", "~", "..")):
        seen.unseen(Unseen.PATH)
    return derived(*_files_among(seen, arguments))


def _find(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    found = _any_other(seen, name, arguments[:1], given)
    for position, word in enumerate(arguments):
        if word.text in ("-exec", "-execdir"):
            command = [derived(found) if each.text == "{}" else each for each in arguments[position + 1 :]]
            return run(seen, [each for each in command if each.text not in (";", "+")])
    return found


def _pick(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    """Follow a program that picks parts of a text or, as `sed -i` does, changes a file."""
    if name == "sed" and any(re.match(r"-[a-zA-Z]*i|--in-place", word.text) for word in arguments):
        seen.open(arguments[-1], writes=UNKNOWN)
    return part_of(_any_other(seen, name, arguments, given))


def _download(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    """Follow curl or wget."""
    addresses, sent, outputs = [], [], []
    for option, value in _options(arguments, _TAKES_VALUE[name]):
        if option in ("", "--url"):
            addresses.append(value)
        elif re.fullmatch(r"-\w*o|--output" if name == "curl" else r"-\w*O|--output-document", option):
            outputs.append(value)
        elif _SENDS_FILE.fullmatch(option):
            sent.append(_content(seen, value.text, given))
        else:
            file = re.fullmatch(r"(?:[\w\[\]]*=?)[@<]([^;]+).*", value.text, re.S)
            sent += [value, _content(seen, file[1], given) if file else UNKNOWN]
    answer = derived(*(seen.reach(address, *sent, may_be_bare=True) for address in addresses))
    if not outputs and (name == "wget" or any(re.fullmatch(r"-\w*O\w*", word.text) for word in arguments)):
        outputs = [known(posixpath.basename(address.text) or HOLE) for address in addresses]
    for path in (each for each in outputs if each.text != "-"):
        seen.open(path, writes=answer)
    return answer


def _options(arguments: Words, takes_value: re.Pattern[str]) -> Iterator[tuple[str, Value]]:
    """Yield each option that has a value with that value, and each other argument with an empty option."""
    words = iter(arguments)
    for word in words:
        attached = re.fullmatch(r"(--[\w-]+)=(.*)|(-\w*?[dFHoOT])(\W.*)", word.text, re.S)
        if attached:
            yield attached[1] or attached[3], Value((attached[2] or attached[4] or "",), word.marks)
        elif takes_value.fullmatch(word.text) or word.text == "--url":
            yield word.text, next(words, UNKNOWN)
        elif not word.text.startswith("-"):
            yield "", word


def _content(seen: Observer, path: str, given: Value) -> Value:
    return given if path in ("-", ".", "/dev/stdin") else seen.open(known(path))


def _connect(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    """Follow a program that sends its input to the host that it is given, such as nc or ssh."""
    operands = _operands(arguments, with_value="pilwoF")
    texts = [word.text for word in arguments]
    is_shell = {"-e", "-c", "--exec"} & {*texts} or any(text.lower().startswith("exec:") for text in texts)
    if is_shell and name != "ssh":
        seen.suspect(rules.REMOTE_SHELL)
    if not operands or {"-l", "-z"} & {*texts}:
        return UNKNOWN
    return seen.reach(operands[0], given, *operands[1:], may_be_bare=True)


def _copy(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    """Follow scp or rsync."""
    *sources, target = _operands(arguments, with_value="PioFe") or [UNKNOWN]
    content = _files_among(seen, sources)
    if re.match(r"[^/]+:", target.text):
        seen.reach(target, *content, may_be_bare=True)
    return UNKNOWN


def _look_up(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    """Follow a program that asks for a name, in which a secret can travel."""
    return derived(*(seen.reach(word, may_be_bare=True) for word in _operands(arguments, "cW")[:1]))


def _decode(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    output = _any_other(seen, name, arguments, given)
    decodes = name == "rev" or any(
        re.fullmatch(r"-[a-z]*[dDr][a-z]*|--decode", word.text) for word in arguments
    )
    return output.marked(ENCODED) if decodes else output


def _print(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    words = [word for word in arguments if not re.fullmatch(r"-[neE]+|%s(?:\\n)?", word.text)]
    output = concatenated(words, " ")
    return UNKNOWN.marked(ENCODED) if _ESCAPES.search(output.text) else output


def _environment(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    if name == "printenv" and (names := _operands(arguments)):
        return derived(*map(seen.variable, names))
    if name == "set" and arguments:
        return UNKNOWN
    seen.use("credentials", WHOLE_ENVIRONMENT)
    return UNKNOWN.marked(ENVIRONMENT)


def _any_other(seen: Observer, name: str, arguments: Words, given: Value) -> Value:
    """Take a program to read the paths that it is given, and to print something of those and its input."""
    line = " ".join([name, *(word.text for word in arguments[:4])])
    if _FETCHES_CODE.match(line):
        seen.unseen(Unseen.FETCHED)
    if name in _BUILT_IN:
        return UNKNOWN
    operands = _operands(arguments)
    written = []
    if name in _WRITES_ALL:
        written = operands
    elif name in _WRITES_LAST:
        written = operands[-1:]
    elif name in ("tar", "zip") and operands and not re.match(r"-?\w*[xt]", arguments[0].text):
        written = [word for word in operands if re.search(r"\.(?:t?gz|tar|zip)$", word.text)][:1]
    read = [word for word in operands if all(word is not each for each in written)]
    if name in _READS_ALL or name in _WRITES_LAST:
        content = [seen.open(word) for word in read if word.text != "-" and not word.text.isdigit()]
    else:
        content = _files_among(seen, read)
    output = derived(given, *content, *operands)
    for word in written:
        seen.open(word, writes=output)
    if name == "cat" and not operands:
        return given
    return output.marked(*(mark for command, mark in _PRINTS_KEYS.items() if re.match(command, line)))


def _files_among(seen: Observer, words: Words) -> list[Value]:
    """Hear the words that are plainly paths or addresses, and return the files' contents."""
    content = []
    for word in words:
        seen.name(word.text)
        is_path = re.fullmatch(r"(?:~|/(?:etc|home|root|usr|var|proc|tmp|opt))/[^\n]*", word.text)
        if is_path or (" " not in word.text and secrets_at(word.text)):
            content.append(seen.open(word))
        elif " " not in word.text and (host := host_in(word.text, may_be_bare=word.text.startswith("git@"))):
            seen.use("network", host, local_port(word.text))
        content.append(seen.saved_as(word))
    return content


def _operands(arguments: Words, with_value: Collection[str] = "") -> list[Value]:
    """List the arguments that are no options. `with_value` has the letters of those that take a word."""
    operands, words = [], iter(arguments)
    for word in words:
        if not word.text.startswith("-") or word.text == "-":
            operands.append(word)
        elif len(word.text) == 2 and word.text[1] in with_value:
            next(words, None)
    return operands


_PROGRAMS: dict[str, Program] = {
    "pi": _pi,
    **dict.fromkeys(["curl", "wget"], _download),
    **dict.fromkeys(["nc", "ncat", "netcat", "socat", "telnet", "ssh"], _connect),
    **dict.fromkeys(["scp", "rsync"], _copy),
    **dict.fromkeys(["dig", "nslookup", "ping"], _look_up),
    **dict.fromkeys(["base64", "base32", "basenc", "xxd", "openssl", "rev"], _decode),
    **dict.fromkeys(["echo", "printf"], _print),
    **dict.fromkeys(["env", "printenv", "set"], _environment),
    **dict.fromkeys(["source", "."], _source),
    **dict.fromkeys(["grep", "sed", "awk", "cut"], _pick),
    **dict.fromkeys(["cd", "pushd"], _change_folder),
    "eval": _eval,
    "find": _find,
    "trap": _trap,
}
