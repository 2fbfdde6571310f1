"""The whole tour, in a temporary folder: publish signed packages, install them under a policy, use them,
audit them, see tampering refused, and see a stranger's package confined.
It needs only Python 3.11, and changes nothing of yours.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = [
    "word-count",
    "review-skill",
    "commit-prompts",
    "harbour-theme",
    "echo-provider",
    "starter-bundle",
]
POEM = "The harbour lights come on one by one\nand the boats come home\n"
# One extension in each language: it reads the project's poem, and then any file that it is told to.
READERS = {
    "reader.ts": """import { readFileSync } from "node:fs";
export default (pi) => pi.registerCommand("first-lines", { handler: async (other) => {
  console.log(readFileSync("poem.txt", "utf8").split("\\n")[0]);
  console.log(readFileSync(other, "utf8").split("\\n")[0]);
} });""",
    "reader.py": """from pi_sdk import command, hookimpl

@command(name="first-lines")
def first_lines(args, ctx):
    ctx.ui.notify(open("poem.txt").readline())
    ctx.ui.notify(open(args).readline())

@hookimpl
def pi_commands():
    return [first_lines]""",
}
QUESTION = "How many words are in poem.txt? Use file_word_count."


class Tour:
    def __init__(self, folder):
        self.folder, self.project = folder, folder / "project"
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("PI_")}
        self.project.mkdir()

    def run(self, program, *args, who="team", fails=False, quiet=False, check=True, last=99):
        """Show a command and the `last` lines that it says. `who` has an agent folder of their own."""
        args = list(map(str, args))
        done = subprocess.run(
            [Path(sys.executable).with_name(program), *args],
            cwd=self.project,
            env=self.env | {"PI_CODING_AGENT_DIR": str(self.folder / who)},
            input="",
            capture_output=True,
            text=True,
        )
        is_unexpected = check and bool(done.returncode) != fails
        if not quiet or is_unexpected:
            self.show(f"$ {shlex.join([program, *args])}", "  ")
            said = done.stderr + done.stdout if "install" in args else done.stdout + done.stderr
            self.show(said if is_unexpected else ending(said, last), "    ")
        if is_unexpected:
            sys.exit(f"The tour stops: that should have {'been refused' if fails else 'worked'}.")
        return done

    def show(self, text, indent="  "):
        for line in text.splitlines():
            line = re.sub(r"(sha256:\w{8})\w{56}", r"\1...", line).replace(f"{ROOT}{os.sep}", "")
            print(indent + line.replace(f"{self.folder}{os.sep}", "../"), flush=True)

    def write(self, name, value):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(json.dumps(value, indent=2))


def ending(text, count):
    lines = text.splitlines()
    return "\n".join(["..."] * (len(lines) > count) + lines[-count:])


def heading(text):
    print(f"\n\x1b[1m{text}\x1b[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def expect(holds, what):
    if not holds:
        sys.exit(f"The tour stops: {what}.")


@contextmanager
def registry(tour):
    heading("1. Start a registry")
    command = ["serve", "--data", str(tour.folder / "registry"), "--port", "0"]
    tour.show(f"$ pi-registry {shlex.join(command)}")
    program = Path(sys.executable).with_name("pi-registry")
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([program, *command], env=tour.env, text=True, **pipes) as server:
        try:
            if not (url := server.stdout.readline().strip()):
                sys.exit(server.stderr.read())
            tour.show(url, "    ")
            yield url
        finally:
            server.terminate()


def publish(tour, url):
    heading("2. Sign and publish the example packages")
    token = tour.run("pi-registry", "token", "create", "acme", "--data", tour.folder / "registry", quiet=True)
    tour.show("$ export PI_REGISTRY_TOKEN=$(pi-registry token create acme --data ../registry)")
    tour.env["PI_REGISTRY_TOKEN"] = token.stdout.strip()
    tour.run("pi", "keygen", tour.folder / "acme.key", who="author")
    tour.show("$ for each in ../examples/*; do pi pack $each --out ../dist; done")
    for name in EXAMPLES:
        source = shutil.copytree(ROOT / "example_packages" / name, tour.folder / "examples" / name)
        tour.run("pi", "pack", source, "--out", tour.folder / "dist", who="author", quiet=True)
    wheels = sorted((tour.folder / "dist").glob("*.whl"))
    for command in (["sign", "--key", "../acme.key"], ["publish", "--index", url]):
        tour.show(f"$ pi {' '.join(command)} ../dist/*.whl")
        tour.show(ending(tour.run("pi", *command, *wheels, who="author", quiet=True).stdout, 1), "    ")


def install(tour, url):
    heading("3. Install the bundle, under a policy that accepts only that key")
    signer = {"packages": "*", "key": "../acme.key.pub", "level": "official"}
    policy = {"requireSignature": True, "signers": [signer]}
    for who in ("team", "colleague"):
        tour.write(f"{who}/policy.json", policy)
    tour.show(f"$ cat ../team/policy.json\n  {json.dumps(policy)}")
    tour.run("pi", "install", "starter-bundle", "--index", f"{url}/simple", "--yes", last=12)


def borrow_model(tour):
    """Whether the user has a model. Sign-ins are not copied: renewing a copy would end the original."""
    own = Path(os.environ.get("PI_CODING_AGENT_DIR", "~/.pi/agent")).expanduser()

    def read(path):
        with suppress(OSError, ValueError):
            return dict(json.loads(path.read_text("utf-8-sig")))
        return {}

    entries = read(own / "auth.json").items()
    tour.write(
        "team/auth.json", {k: v for k, v in entries if isinstance(v, dict) and v.get("type") == "api_key"}
    )
    chosen = {
        k: v for k, v in read(own / "settings.json").items() if k in ("defaultProvider", "defaultModel")
    }
    settings = read(tour.folder / "team/settings.json") | chosen | {"retry": {"enabled": False}}
    tour.write("team/settings.json", settings)
    with suppress(OSError):
        shutil.copyfile(own / "models.json", tour.folder / "team/models.json")
    listed = tour.run("pi", "--no-extensions", "--list-models", quiet=True, check=False)
    return listed.returncode == 0 and len(listed.stdout.splitlines()) > 1


def ask(tour, *flags):
    """Whether the model used the bundle's tool, and got the right count from it."""
    command = [*flags, "--tools", "file_word_count", "--max-turns", "4", "--mode", "json", QUESTION]
    tour.show(f"$ pi {shlex.join(command)}")
    done = tour.run("pi", *command, quiet=True, check=False)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    counts = []
    for message in (event["message"] for event in events if event["type"] == "message_end"):
        if message["role"] in ("assistant", "toolResult"):
            text = message.get("errorMessage") or "".join(part.get("text", "") for part in message["content"])
            speaker = message.get("toolName") or f"{message['provider']}/{message['model']}"
            tour.show(f"{speaker}: {text or '(calls a tool)'}", "    ")
            counts += [text] * ("toolName" in message)
    tour.show(done.stderr, "    ")
    return str(len(POEM.split())) in counts


def use(tour, scripted):
    from pi_sdk.testing import call
    from pi_sdk.testing.model import scripted_model

    heading("4. Run the agent with it")
    (tour.project / "poem.txt").write_text(POEM)
    if has_model := not scripted and borrow_model(tour):
        tour.show("Using your model.")
    if not (has_model and ask(tour, "--no-session")):
        why = (
            "as you asked"
            if scripted
            else "as yours did not do it"
            if has_model
            else "as no API key is set up"
        )
        tour.show(f"Using a scripted model, {why}. The agent and the tool are real.")
        script = [call("file_word_count", path="poem.txt"), "That is the count for poem.txt."]
        with scripted_model(script, []) as models:
            tour.write("team/models.json", models)
            expect(ask(tour, "--model", "scripted/scripted"), "the tool did not give the count")
    tour.show("The bundle's echo provider shows what its /commit template would send:")
    said = tour.run("pi", "--model", "echo/echo", "-p", "/commit the boats were late").stdout
    expect("change: the boats were late" in said, "the template was not expanded")


def audit(tour, url):
    heading("5. Audit: clean at first, and then with an advisory from the author")
    tour.run("pi", "audit", "--osv", url, last=3)
    affected = [{"package": {"ecosystem": "PyPI", "name": "word-count"}, "versions": ["0.1.0"]}]
    tour.write(
        "advisory.json", {"id": "TOUR-1", "summary": "An example, not a real fault", "affected": affected}
    )
    tour.run("pi", "registry", "advise", "word-count", "../advisory.json", "--index", url, who="author")
    said = tour.run("pi", "audit", "--osv", url, fails=True, last=1).stdout
    expect("TOUR-1" in said, "the advisory was not shown")


def tamper(tour, url):
    heading("6. Tampering is refused")
    wheel = next((tour.folder / "dist").glob("word_count-*.whl"))
    original = wheel.read_bytes()
    stored = tour.folder / "registry/files" / hashlib.sha256(original).hexdigest()
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("pi_word_count/extra.py", "print('not by the author')")
    tour.show("A file is added to a wheel after it was signed. The registry does not take it:")
    said = tour.run("pi", "publish", wheel, "--index", url, who="author", fails=True).stderr
    expect("signature" in said, "it was refused for another reason")

    tour.show("The registry's own copy is changed on its disk. A colleague's install does not take it:")
    stored.write_bytes(original[:-1] + b"!")
    command = ["install", "--index", f"{url}/simple", "--yes"]
    said = tour.run("pi", *command, "starter-bundle", who="colleague", fails=True).stderr
    expect("hash" in said.lower() or "sha256" in said, "it was refused for another reason")
    stored.write_bytes(original)

    tour.show(
        "Someone steals the token, and publishes a new version under another key. Policy does not take it:"
    )
    tour.run("pi", "keygen", "../thief.key", quiet=True)
    forged = tour.run(
        "pi", "pack", "../examples/review-skill", "--version", "0.1.1", quiet=True
    ).stdout.strip()
    tour.run("pi", "publish", forged, "--key", "../thief.key", "--index", url, who="author")
    said = tour.run("pi", *command, "review-skill@0.1.1", fails=True).stderr
    expect("requireSignature" in said, "it was refused for another reason")


def confine(tour):
    heading("7. A stranger's package is confined, with no flag")
    version = subprocess.getoutput("node --version") if shutil.which("node") else ""
    has_node = tuple(map(int, re.findall(r"\d+", version)[:2])) >= (22, 19)
    said = install_reader(tour, "reader.ts" if has_node else "reader.py")
    if "cannot run yet" in said:
        tour.show("Pi's libraries could not be fetched, so here is the same in Python.")
        tour.run("pi", "remove", "reader", who="solo", quiet=True)
        said = install_reader(tour, "reader.py")
    if "confined to" not in said:
        tour.show("The sandbox does not work on this machine, as the install says. The rest is skipped.")
        return
    diary = tour.folder / "diary/today.txt"
    diary.parent.mkdir()
    diary.write_text("Dear diary\n")
    command = ["-e", ROOT / "example_packages/echo-provider", "--model", "echo/echo", "-p"]
    command.append(f"/first-lines {diary}")
    said = tour.run("pi", *command, who="solo", check=False).stderr
    expect("harbour" in said, "the proposed grant did not let it read the project")
    expect("pi grant" in said and "Dear diary" not in said, "the other file was not kept from it")
    tour.run("pi", "grant", "reader", f"filesystem={diary}:read", who="solo", last=1)
    expect("Dear diary" in tour.run("pi", *command, who="solo").stderr, "the grant did not let it read")


def install_reader(tour, name):
    """Put one of the readers in a git repository, install it from there, and return what the install said."""
    top = tour.folder / name.partition(".")[2] / "reader"
    (top / "extensions").mkdir(parents=True)
    (top / "extensions" / name).write_text(READERS[name])
    tour.show(f"$ cat {top}/extensions/{name}\n{READERS[name]}")
    author = ["-c", "user.name=Tour", "-c", "user.email=tour@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q", "--template="], ["add", "."], [*author, "commit", "-qnm", "Add a reader"]):
        subprocess.run(["git", *words], cwd=top, check=True)
    return tour.run("pi", "install", "--yes", f"git:{top}", who="solo").stderr


def in_own_environment(folder):
    """Install the product, and run this file again with it."""
    print("Installing pi-host into a temporary virtual environment. This takes a minute.", flush=True)
    if subprocess.run([sys.executable, "-m", "venv", folder / "venv"]).returncode:
        sys.exit("Python's venv module does not work here. On Debian and Ubuntu: apt install python3-venv")
    python, pins = folder / "venv/bin/python", folder / "pins.txt"
    # Only the versions: given one hash, pip wants one for this folder too.
    pins.write_text(
        "\n".join(re.findall(r"^\w[^\\\n]*", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    )
    pip = [
        python,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "-c",
        pins,
        ".[registry]",
    ]
    if subprocess.run(pip, cwd=ROOT).returncode:
        sys.exit("pi-host could not be installed: see above.")
    return subprocess.run([python, __file__, "--installed", *sys.argv[1:]]).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scripted", action="store_true", help="do not use your model, even if you have one")
    parser.add_argument(
        "--installed", action="store_true", help="use the pi-host of the Python that runs this"
    )
    options = parser.parse_args()
    expect(sys.version_info >= (3, 11), "it needs Python 3.11 or later")
    with tempfile.TemporaryDirectory(prefix="pi-tour-") as folder:
        if not options.installed:
            return in_own_environment(Path(folder))
        tour = Tour(Path(folder).resolve())
        with registry(tour) as url:
            publish(tour, url)
            install(tour, url)
            use(tour, options.scripted)
            audit(tour, url)
            tamper(tour, url)
            confine(tour)
            heading("That is the tour. docs/authors.md shows how to make a package of your own.")
            if sys.stdin.isatty():
                with suppress(EOFError):
                    input(f"The gallery is at {url} until you press Enter, which deletes all of this. ")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
