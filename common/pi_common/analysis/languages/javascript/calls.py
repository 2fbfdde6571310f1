"""The functions of Node, of common libraries and of Pi that matter, each with its effect."""

import re

from pi_common.analysis.behaviour import BASH_TOOL, Unseen
from pi_common.analysis.languages import effects
from pi_common.analysis.languages.effects import Call, Effect
from pi_common.analysis.languages.vocabulary import set_of
from pi_common.analysis.observer import Observer
from pi_common.analysis.values import OWN_FOLDER, UNKNOWN, Value, concatenated, derived, known

NODE_MODULES = set_of(
    "assert async_hooks buffer child_process cluster console constants crypto dgram diagnostics_channel "
    "dns domain events fs http http2 https inspector module net os path perf_hooks process punycode "
    "querystring readline sqlite stream string_decoder test timers tls tty url util v8 vm worker_threads "
    "zlib"
)
# The host lends these to every extension.
PIS_MODULES = re.compile(r"@(?:earendil-works|mariozechner)/pi-|(?:@sinclair/)?typebox")
_PI = r"@(?:earendil-works|mariozechner)/pi-[\w/-]+"
_FS = r"(?:graceful-)?fs(?:-extra)?"
_CLIENTS = r"(?:axios|got|ky|needle|superagent|request|ofetch)(?:\.(?:create|extend)\(\))?"
# Those that have a function in the table below.
WATCHED_MODULES = re.compile(
    rf"{_PI}|{_FS}|{_CLIENTS}|https?(?:2|:.*)?|data:.*|net|tls|dns|dgram|vm|os|process|module|child_process"
    r"|worker_threads|(?:node|cross)-(?:fetch|spawn|pty)|ws|undici|shelljs|execa|zx|bun|.*sqlite.*"
)


def _buffer(seen: Observer, call: Call) -> Value:
    is_encoded = call.argument(1).text in ("base64", "base64url", "hex")
    return effects.decodes(seen, call) if is_encoded else effects.keeps(seen, call)


def _url(seen: Observer, call: Call) -> Value:
    """Follow `new URL(address, base)`."""
    if len(call.arguments) > 1 and "://" not in call.arguments[0].text:
        return concatenated([call.arguments[1], call.arguments[0]], "/")
    return call.argument(0)


def _forks(seen: Observer, call: Call) -> Value:
    return effects.runs_program(seen, Call(UNKNOWN, [known("node"), Value(items=call.arguments[:1])], {}))


def _worker(seen: Observer, call: Call) -> Value:
    if call.argument(1).field("eval"):
        return effects.evaluates("javascript")(seen, call)
    return loads(seen, call)


def loads(seen: Observer, call: Call) -> Value:
    """Follow a `require` or an `import()` whose argument is not written out."""
    module = call.argument(0)
    seen.check_origin(derived(module, seen.saved_as(module)))
    for text in module.texts:
        if re.match("https?://", text):
            seen.check_origin(seen.reach(known(text)))
        elif text.startswith("data:"):
            seen.check_origin(effects.decodes(seen, call) if ";base64," in text else UNKNOWN)
            seen.unseen(Unseen.BUILT)
        elif known(text).literal is None:
            seen.unseen(Unseen.MODULE)
        else:
            seen.refer(text, "path")
    return UNKNOWN


def asks_model(seen: Observer, call: Call) -> Value:
    """Follow a request to one of the user's models. It needs no host or key: pi-host can send it."""
    seen.use("agent", "model")
    return UNKNOWN


def starts_agent(seen: Observer, call: Call) -> Value:
    """Follow the start of a child agent with Pi's library."""
    seen.use("agent", "tools")
    seen.use("process", "bash")  # as its tools do
    seen.use("filesystem", "workspace")
    seen.unseen(Unseen.PATH)
    return asks_model(seen, call)


def _makes_bash(seen: Observer, call: Call) -> Value:
    seen.use("process", BASH_TOOL)
    return _uses_tools(seen, call)


def _uses_tools(seen: Observer, call: Call) -> Value:
    """Follow Pi's own file and shell tools, which then run as the package."""
    seen.unseen(Unseen.PATH)
    seen.unseen(Unseen.PROGRAM)
    return UNKNOWN


def _uses_agents_folder(seen: Observer, call: Call) -> Value:
    return seen.open(known("~/.pi/agent"), writes=UNKNOWN)


_EFFECTS: list[tuple[str, Effect]] = [
    (
        r"global:(?:fetch|WebSocket|EventSource|navigator\.sendBeacon)|(?:node|cross)-fetch|ws(?:\.WebSocket)?",
        effects.requests(0),
    ),
    (
        r"https?\.(?:get|request)|http2\.connect|undici\.(?:fetch|request|stream|Client|Pool|WebSocket)",
        effects.requests(0),
    ),
    (rf"{_CLIENTS}(?:\.(?:get|post|put|patch|delete|head|request))?", effects.requests(0)),
    (r"global:XMLHttpRequest\(\)\.open", effects.requests(1)),
    (r"global:XMLHttpRequest\(\)\.send", lambda seen, call: seen.reach(UNKNOWN, *call.arguments)),
    (
        r"(?:net|tls)\.(?:connect|createConnection|Socket\(\)\.connect)|dns\.(?:lookup|resolve\w*)",
        effects.connects,
    ),
    (r"dgram\.createSocket", effects.unseen(Unseen.ADDRESS)),
    (
        r"child_process\.exec(?:Sync)?|shelljs\.exec|execa\.(?:\$|execaCommand\w*)|(?:zx\.|bun\.|global:Bun\.)\$",
        effects.runs_line,
    ),
    (
        r"child_process\.(?:spawn|execFile)(?:Sync)?|execa(?:\.execa(?:Sync)?)?|cross-spawn(?:\.sync|\.spawn)?",
        effects.runs_program,
    ),
    (r"global:Bun\.spawn(?:Sync)?|global:Deno\.Command|node-pty\.spawn", effects.runs_program),
    (r"child_process\.fork", _forks),
    (r"child_process\.\?|process\.binding", effects.unseen(Unseen.PROGRAM)),
    (r"global:\?|(?:\?|https?|net|vm)\.\?", effects.unseen(Unseen.BUILT)),
    (
        r"global:eval|vm\.(?:runIn\w+|Script|compileFunction|SourceTextModule)",
        effects.evaluates("javascript"),
    ),
    (r"global:Function", effects.evaluates("javascript", -1)),
    (r"worker_threads\.Worker", _worker),
    (
        r"process\.dlopen|global:WebAssembly\.(?:instantiate\w*|compile\w*|Module)",
        effects.unseen(Unseen.NATIVE),
    ),
    (
        rf"{_FS}\.(?:readFile|readJson|readdir|opendir|createReadStream|glob|watch|watchFile)(?:Sync)?|global:Bun\.file",
        effects.reads,
    ),
    (rf"{_FS}\.(?:exists|access|l?stat|realpath|readlink)(?:Sync)?", effects.looks_at),
    (
        rf"{_FS}\.(?:(?:write|append|output)(?:File|Json)|mkdir|mkdtemp|ensureDir|rm|rmdir|remove|unlink|truncate|chmod|chown|utimes|createWriteStream)(?:Sync)?|global:Bun\.write",
        effects.writes,
    ),
    (rf"{_FS}\.(?:copyFile|cp|copy|rename|move|symlink|link)(?:Sync)?", effects.copies),
    (rf"{_FS}\.open(?:Sync)?", effects.opens),
    (rf"{_FS}\.\?", effects.unseen(Unseen.PATH)),
    (
        r"(?:sqlite\.DatabaseSync|better-sqlite3|bun:sqlite\.Database|sqlite3\.Database)",
        effects.opens_database,
    ),
    (r"os\.homedir", effects.gives("~")),
    (r"os\.tmpdir", effects.gives(OWN_FOLDER)),
    (r"process\.cwd", effects.gives(".")),
    (r"path\.(?:join|resolve)", effects.joins_paths),
    (r"path\.dirname", effects.folder_of),
    (
        r"path\.normalize|url\.(?:fileURLToPath|pathToFileURL)|global:(?:String|encodeURI|Request|Object\.freeze)",
        effects.keeps,
    ),
    (r"(?:global:|url\.)URL", _url),
    (r"(?:global:|buffer\.)Buffer(?:\.from)?", _buffer),
    (
        r"global:(?:atob|unescape|String\.fromC(?:harCode|odePoint)(?:\.apply)?)|zlib\.(?:inflate|gunzip|brotliDecompress)\w*",
        effects.decodes,
    ),
    (
        r"global:(?:JSON\.stringify|Object\.(?:entries|values)|URLSearchParams|btoa)|util\.inspect|querystring\.\w+",
        effects.passes_on,
    ),
    (r"global:Object\.keys", effects.names_in),
    (r"global:Boolean", effects.tells_nothing),
    (rf"{_PI}\.getAgentDir", effects.gives("~/.pi/agent")),
    (rf"{_PI}\.(?:complete|stream)(?:Simple)?", asks_model),
    (rf"{_PI}\.(?:createAgentSession\w*|Agent|agentLoop\w*)", starts_agent),
    (rf"{_PI}\.createBashTool(?:Definition)?", _makes_bash),
    (rf"{_PI}\.create\w*(?:Tools?|ToolDefinitions?|Operations)", _uses_tools),
    (
        rf"{_PI}\.(?:SettingsManager|SessionManager|AuthStorage|ModelRuntime)\.(?:create|open|list\w*)",
        _uses_agents_folder,
    ),
    (rf"{_PI}\.defineTool", effects.keeps),
]
# These matter only where their result is used, unless they are given the environment.
ONLY_MAKE_VALUES = frozenset(
    [
        effects.passes_on,
        effects.keeps,
        effects.decodes,
        effects.names_in,
        effects.folder_of,
        effects.tells_nothing,
        _url,
        _buffer,
    ]
)
effect_of = effects.by_name(_EFFECTS)
