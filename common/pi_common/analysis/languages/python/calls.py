"""The functions of Python and of common libraries that matter, each with its effect."""

from pi_common.analysis import rules
from pi_common.analysis.behaviour import Unseen
from pi_common.analysis.languages import effects
from pi_common.analysis.languages.effects import Call, Effect
from pi_common.analysis.observer import Observer
from pi_common.analysis.values import OWN_FOLDER, SOCKET, UNKNOWN, Value, derived, either, listed, table

_CLIENTS = r"(?:requests|httpx2?|aiohttp|urllib3)(?:\.\w*(?:[Ss]ession|Client|PoolManager)\(\))?"


def _variable(seen: Observer, call: Call) -> Value:
    return either([seen.variable(call.argument(0, "key")), *call.everything[1:2]])


def _imports(seen: Observer, call: Call) -> Value:
    module = call.argument(0, "name")
    seen.check_origin(module)
    if module.literal is None:
        seen.unseen(Unseen.MODULE)
    else:
        seen.refer(module.literal, "python")
    return UNKNOWN


def _runs_words(seen: Observer, call: Call) -> Value:
    """Follow a function that takes a program and its arguments one by one."""
    words = [item for each in call.arguments for item in each.items or [each]]
    return effects.runs_program(seen, Call(UNKNOWN, [listed(words)], {}))


def _saves_download(seen: Observer, call: Call) -> Value:
    return seen.open(call.argument(1, "filename"), writes=seen.reach(call.argument(0, "url")))


def _dictionary(seen: Observer, call: Call) -> Value:
    return table(call.keywords, call.arguments)


def _request(seen: Observer, call: Call) -> Value:
    return call.argument(0, "url").marked(*derived(*call.everything).marks)


def _base_address(seen: Observer, call: Call) -> Value:
    return seen.reach(call.keywords["base_url"]) if "base_url" in call.keywords else UNKNOWN


def _redirects(seen: Observer, call: Call) -> Value:
    """Follow `os.dup2`, which makes a connection the input of the programs that are started next."""
    if SOCKET in call.argument(0).marks:
        seen.suspect(rules.REMOTE_SHELL)
    return UNKNOWN


def _on_receiver(effect: Effect) -> Effect:
    """Return the effect of a method of a path, given that of the function which takes the path first."""
    return lambda seen, call: effect(seen, Call(UNKNOWN, [call.receiver, *call.arguments], call.keywords))


_EFFECTS: list[tuple[str, Effect]] = [
    (
        rf"{_CLIENTS}\.(?:get|post|put|patch|delete|head|ws_connect)|websockets?\.\w*connect\w*",
        effects.requests(0),
    ),
    (rf"{_CLIENTS}\.(?:request|stream)", effects.requests(1)),
    (r"httpx2?\.\w*Client", _base_address),
    (r"urllib\.request\.(?:urlopen|build_opener\(\)\.open)|urllib2\.urlopen", effects.requests(0)),
    (r"urllib\.request\.urlretrieve", _saves_download),
    (r"urllib\.request\.Request", _request),
    (
        r"http\.client\.HTTPS?Connection|smtplib\.SMTP\w*|ftplib\.FTP\w*|asyncio\.open_connection",
        effects.connects,
    ),
    (r"socket\.(?:create_connection|gethostbyname|getaddrinfo|socket\(\)\.connect\w*)", effects.connects),
    (r"(?:http\.client|smtplib|socket\.create_connection).*\(\)\.(?:request|send\w*)", effects.sends),
    (r"socket\.socket\(\)\.send\w*", lambda seen, call: seen.reach(UNKNOWN, *call.arguments)),
    (r"os\.(?:system|popen)|subprocess\.get\w*output|asyncio\.create_subprocess_shell", effects.runs_line),
    (
        r"subprocess\.(?:run|call|check_call|check_output|Popen)|pty\.spawn|anyio\.\w+_process",
        effects.runs_program,
    ),
    (r"asyncio\.create_subprocess_exec|os\.(?:exec[lv]p?e?|posix_spawnp?|startfile)", _runs_words),
    (r"(?:os|subprocess)\.\?|os\.spawn\w+|webbrowser\.open\w*", effects.unseen(Unseen.PROGRAM)),
    (r"builtins\.(?:exec|eval)", effects.evaluates("python")),
    (r"builtins\.\?|(?:pickle|marshal|dill)\.loads?", effects.unseen(Unseen.BUILT)),
    (r"builtins\.__import__|importlib\.import_module", _imports),
    (r"importlib\.util\.spec_from_file_location|runpy\.run_\w+", effects.unseen(Unseen.MODULE)),
    (r"ctypes\.(?:CDLL|cdll\.\w+|PyDLL)|cffi\.FFI", effects.unseen(Unseen.NATIVE)),
    (r"(?:builtins|io|codecs|gzip|tarfile|os)\.open|zipfile\.ZipFile", effects.opens),
    (r"os\.(?:listdir|scandir|walk)|glob\.i?glob", effects.reads),
    (r"sqlite3\.connect", effects.opens_database),
    (r"(?:builtins\.open|tempfile\.\w+)\(\)\.write", effects.writes_more),
    (r"builtins\.(?:bool|len)", effects.tells_nothing),
    (r"socket\.socket", lambda seen, call: UNKNOWN.marked(SOCKET)),
    (r"os\.dup2", _redirects),
    (r"os\.(?:remove|unlink|rmdir|mkdir|makedirs|chmod|chown|truncate)|shutil\.rmtree", effects.writes),
    (r"os\.(?:rename|replace|symlink|link)|shutil\.(?:copy\w*|move)", effects.copies),
    (r"os\.getenv", _variable),
    (r"pathlib\.Path\.home", effects.gives("~")),
    (r"os\.getcwd|pathlib\.Path\.cwd", effects.gives(".")),
    (r"tempfile\.\w+", effects.gives(f"{OWN_FOLDER}/temporary")),
    (r"os\.path\.join|pathlib\.\w*Path", effects.joins_paths),
    (r"os\.path\.dirname", effects.folder_of),
    (
        r"os\.(?:fspath|path\.(?:expanduser|abspath|realpath|normpath))|builtins\.compile|textwrap\.dedent",
        effects.keeps,
    ),
    (r"builtins\.str|urllib\.parse\.urljoin", effects.keeps),
    (r"builtins\.dict", _dictionary),
    (
        r"base64\.\w*decode\w*|binascii\.(?:a2b_\w+|unhexlify)|builtins\.byte(?:s|array)\.fromhex|codecs\.decode",
        effects.decodes,
    ),
    (r"(?:zlib|gzip|bz2|lzma)\.decompress|builtins\.chr", effects.decodes),
    (r"json\.dumps|builtins\.repr|urllib\.parse\.urlencode|base64\.\w*encode", effects.passes_on),
    (r"pi_sdk\.(?:process\.)?run_process", _runs_words),
]
_effect_by_name = effects.by_name(_EFFECTS)
# Methods that are taken to be those of a path, whatever their receiver is.
_PATH_METHODS: dict[str, Effect] = {
    **dict.fromkeys(["read_text", "read_bytes", "iterdir", "rglob", "glob"], _on_receiver(effects.reads)),
    **dict.fromkeys(
        ["write_text", "write_bytes", "mkdir", "unlink", "rmdir", "touch"], _on_receiver(effects.writes)
    ),
    **dict.fromkeys(["chmod", "symlink_to", "hardlink_to"], _on_receiver(effects.writes)),
    "rename": _on_receiver(effects.copies),
    "open": _on_receiver(effects.opens),
    "joinpath": _on_receiver(effects.joins_paths),
}


def effect_of(name: str, method: str) -> Effect | None:
    """Return the effect of a function, by its full name if that is known, or else by its last part."""
    if effect := _effect_by_name(name):
        return effect
    return _PATH_METHODS.get(method) if not name or "()" in name else None
