import json
import re
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.agent import PRELUDE, lines, package, session_file, wait_for, write
from tests.support.model import call
from tests.support.package_server import PackageServer
from tests.support.packages import Repository


def settings(pi):
    path = pi.agent_dir / "settings.json"
    return json.loads(path.read_text()) if path.exists() else {}


def say(screen, text, answer):
    screen.enter(text, then=answer)
    screen.hides("Working")


def test_models_settings_and_themes(pi, model, terminal):
    screen = terminal(env={"COLORTERM": "truecolor"})
    screen.enter("/model", then="local/other")
    screen.type("oth")
    screen.press("C-s")
    screen.shows("other · medium")
    screen.press("BTab")
    screen.shows("other · high")
    screen.enter("/settings", then="The provider to start with")
    screen.enter("compaction.enabled")
    wait_for(lambda: "compaction" in settings(pi))
    screen.enter("budget.turns", then="empty unsets it")
    screen.enter("-1", then="budget.turns must be 0 or more")
    screen.enter("budget.turns", then="empty unsets it")
    screen.enter("9", then="9 · Stop a run after")
    screen.enter("theme", then="the terminal's own colours")
    screen.type("light")
    wait_for(lambda: "38;2;23;97;184" in screen.visible("-e"))
    screen.press("Enter")
    wait_for(lambda: "theme" in settings(pi))
    chosen = {"defaultProvider": "local", "defaultModel": "other"}
    assert settings(pi) == chosen | {
        "compaction": {"enabled": False},
        "budget": {"turns": 9},
        "theme": "light",
    }


def test_settings_do_not_show_the_password_of_a_session_store(pi, model, terminal):
    screen = terminal()  # first, as nothing here serves that store
    write(pi.agent_dir / "settings.json", {"sessionStore": "postgresql://me:hunter2@db/pi"})
    screen.enter("/reload", then="Reloaded.")
    screen.enter("/settings", then="The provider to start with")
    screen.type("sessionStore")
    screen.shows("The URL of a package's store")
    assert "hunter2" not in screen.text()


def test_login_hides_the_key_and_picks_a_model(pi, terminal):
    screen = terminal(until="/login stores a key")
    shown = screen.enter("hello", then="Not sent")
    assert "Use /login" in shown and "pi auth" not in shown.partition("Not sent")[2] and "─\n\n─" in shown
    screen.enter("again")
    screen.until(lambda text: text.count("Not sent") == 2)
    screen.enter("/login anthropic", then="API key for anthropic")
    screen.type("sk-secret")
    screen.shows("*********")
    screen.enter("", then="claude")
    assert "sk-secret" in (pi.agent_dir / "auth.json").read_text() and "sk-secret" not in screen.text()
    screen.shows("─\nhello\n\nagain\n─")
    screen.press("C-c")
    screen.enter("/logout anthropic", then="Removed the credentials")
    screen.enter("hello", then="Run /login anthropic, or set")


def test_the_tree_moves_and_a_fork_leaves_for_a_new_session(pi, model, terminal):
    model.script += ["answer A", "answer B", "answer C"]
    screen = terminal(height=60)
    say(screen, "first", "answer A")
    say(screen, "second", "answer B")
    screen.enter("/tree", then="user: second")
    screen.enter("second", then="No summary")
    screen.enter("", then="── moved ──")
    say(screen, " try", "answer C")
    assert model.sent("user") == ["first", "second try"]
    screen.enter("/tree", then="├ • user: second try")
    screen.press("L")
    screen.shows("Label")
    screen.enter("good", then="[good] assistant: answer C")
    screen.press("Escape")
    screen.hides("Tree (")
    screen.enter("/fork", then="Fork from before")
    screen.enter("", then="── forked ──")
    assert len(list(pi.agent_dir.glob("sessions/*/*.jsonl"))) == 2


def test_sessions_are_named_resumed_compacted_and_exported(pi, model, terminal):
    write(pi.agent_dir / "settings.json", {"compaction": {"keepRecentTokens": 1}})
    model.script += ["an old answer", "the gist of it"]
    pi("-p", "an old question", "--name", "Old work")
    screen = terminal("-r", until="Old work")
    screen.enter("", then="an old answer")
    screen.enter("/compact", then="the gist of it")
    screen.enter("/name New work", then="· New work")
    screen.enter("/export out.html", then="Wrote")
    screen.enter("/session", then="1 from you")
    assert "an old question" in (pi.cwd / "out.html").read_text()
    assert "compaction" in [entry["type"] for entry in lines(session_file(pi).read_text())]
    screen.enter("/new", then="── new session ──")
    screen.enter("hello", then="done")
    assert model.sent("user") == ["hello"]


def test_resume_searches_what_was_said_and_shows_forks_under_their_parent(pi, model, terminal):
    model.script.append("It was the Flux Capacitor all along.")
    pi("-p", "why is it broken")
    oldest = session_file(pi)
    for number in range(60):
        write(
            oldest.with_name(f"{number}.jsonl"),
            oldest.read_text().replace("broken", "slow").replace("Flux", ""),
        )
    pi("-p", "go on", "--fork", oldest, "--name", "A second try")
    screen = terminal("-r", until="(1/62)")
    assert re.search(r"→ why is it broken .*\n  └ A second try .*\n  why is it slow", screen.visible())
    screen.type("flux capac")
    assert screen.hides("it slow").count("the Flux Capacitor all") == 2
    screen.enter("", then="── resumed ──")
    screen.shows("> why is it broken")


def test_a_second_process_is_offered_a_copy(pi, model, terminal):
    pi("-p", "hello")
    terminal("-c", until="> hello")
    second = terminal("-c", until="Go on in a copy of it? [y/N]", width=300)
    assert "is open in process" in second.text()
    second.press("y")
    second.shows("> hello")
    assert len(list(pi.agent_dir.glob("sessions/*/*.jsonl"))) == 2


def test_a_project_is_asked_about_before_anything_of_it_loads(pi, model, terminal):
    ran = pi.home / "ran"
    write(pi.cwd / ".pi/extensions/local.py", f"open({str(ran)!r}, 'w')")
    screen = terminal(until="Load them? [y/N]")
    assert "extensions/local.py" in screen.text()
    screen.press("n")
    screen.shows("$0.000")
    assert not ran.exists()
    screen.enter("/trust", then="Trust it as it is now")
    screen.enter("", then="Reloaded.")
    assert ran.exists()
    write(pi.cwd / ".pi/extensions/local.py", "")
    screen.enter("/reload", then="changed .pi/extensions/local.py")


def test_an_answer_and_its_enter_may_arrive_together(pi, model, terminal):
    ran = pi.home / "ran"
    write(pi.cwd / ".pi/extensions/local.py", f"open({str(ran)!r}, 'w')")
    screen = terminal(until="Load them? [y/N]")
    screen.type("y\r")
    screen.shows("$0.000")
    assert ran.exists()


EXTENSION = """
@command
async def survey(ctx):
    print("stray words")
    ctx.ui.set_status("s", "in the footer")
    ctx.ui.set_widget("w", ["above the editor"])
    answers = [await ctx.ui.select("Colour?", ["red", "blue"]), await ctx.ui.confirm("Sure?")]
    return f"got {answers} {await ctx.ui.input('Why?')} VERSION"

@tool
def ping() -> str:
    "Ping."
    return "pong"

@hookimpl
def pi_shortcuts():
    return [Shortcut(lambda ctx: ctx.ui.notify("pressed", "warning"), "alt+k")]

@hookimpl
def pi_renderers():
    return [Renderer(lambda message: f"**drawn** {text_of(message['content'])}", "ping")]
"""


def test_extensions_get_dialogs_status_widgets_shortcuts_and_renderers(pi, model, terminal):
    path = write(pi.agent_dir / "extensions/mine.py", PRELUDE + EXTENSION)
    model.script += [call("ping"), "done"]
    screen = terminal(height=50)
    shown = screen.enter("/survey", then="stray words")
    assert "in the footer" in shown and "above the editor" in shown
    screen.shows("Colour?")
    screen.enter("blue", then="Sure?")
    screen.enter("yes", then="Why?")
    screen.enter("because", then="got ['blue', True] because VERSION")
    screen.press("M-k")
    screen.shows("warning: pressed")
    say(screen, "go", "drawn pong")
    path.write_text(path.read_text().replace('"pressed"', '"edited since"'))
    path.write_text(path.read_text().replace("alt+k", "alt+j"))
    screen.enter("/reload", then="Reloaded.")
    screen.press("M-j")
    screen.shows("warning: edited since")


def test_packages_are_installed_inspected_and_removed_without_leaving(pi, model, terminal):
    package(pi.home / "greeter", '@command\ndef greet():\n    return "hello from it"')
    screen = terminal(height=60, width=160)
    screen.enter("/packages", then="Install…")
    screen.enter("install", then="Source:")
    screen.enter(str(pi.home / "greeter"), then="Install it for")
    screen.enter("", then="[y/N]")
    screen.enter("y", then="Reloaded.")
    screen.enter("/greet", then="hello from it")
    screen.enter("/hotkeys", then="editor cursor up")
    assert "/greet" in screen.enter("/help", then="/scoped-models")
    assert "in use · unsigned · full access" in screen.enter("/packages", then="Install…")
    shown = screen.enter("greeter", then="Leave it")
    assert "for you, in every project" in shown and "untrusted" not in shown
    screen.enter("remove")
    wait_for(lambda: not settings(pi).get("packages"))


def test_a_package_that_failed_to_load_is_not_said_to_be_in_use(pi, model, terminal):
    pi("install", "--yes", package(pi.home / "broken", "import absent_library"))
    screen = terminal(height=60, width=160)
    pi("install", "--yes", package(pi.home / "later", ""))
    shown = screen.enter("/packages", then="Install…")
    assert "failed to load" in shown and "not in this session" in shown and "in use" not in shown


def test_a_model_that_does_not_exist_is_an_error_as_it_is_with_print(model, terminal):
    assert 'No model matches "nope"' in terminal("--model", "nope", until="exit=1\nicanon").text()


def test_a_continued_session_shows_how_full_its_context_is(pi, model, terminal):
    pi("-p", "an old question")
    terminal("-c", until="%/128k")


def test_the_menus_of_servers_and_marketplaces(pi, model, terminal):
    code = (Path(__file__).parents[2] / "packages/small_server.py").read_text() + "main()"
    file = write(
        pi.agent_dir / "mcp.json",
        {"mcpServers": {"small": {"command": sys.executable, "args": ["-c", code]}}},
    )
    listing = {"name": "shop", "plugins": [{"name": "kit", "source": "./", "description": "Tidies up"}]}
    market = Repository(pi.home / "m", "").commit(
        {".claude-plugin/marketplace.json": listing, "commands/go.md": "Go"}
    )
    pi("marketplace", "add", market.path)
    screen = terminal()
    screen.enter("/mcp tools small", then="look (codemode): Looks.")
    screen.enter("/mcp", then="Add a server…")
    screen.enter("", then="Switch off")
    screen.enter("exposure", then="from scripts (now)")
    screen.enter("direct", then="1 tool. Now its tools are in every prompt.")
    screen.enter("/mcp", then="MCP servers")
    screen.enter("", then="Switch off")
    screen.enter("switch off", then="small: disabled")
    assert json.loads(file.read_text())["mcpServers"]["small"]["enabled"] is False
    screen.enter("/packages", then="Marketplaces…")
    screen.enter("marketplaces", then="1 plugins")
    screen.enter("", then="Tidies up")
    screen.enter("", then="Install it for")
    screen.enter("", then="[y/N]")
    screen.enter("y", then="Reloaded.")
    assert settings(pi)["packages"] == [f"git:{market.path}#plugin=kit"]


@pytest.mark.long
def test_a_search_adds_the_server_that_is_chosen(pi, model, terminal):
    with closing(PackageServer(pi.home / "mcp")) as registry:
        remotes = [{"type": "streamable-http", "url": f"{registry.url}/mcp"}]
        server = {"name": "test.ada/notes", "version": "1", "description": "Keeps notes", "remotes": remotes}
        registry.documents["/v0.1/servers"] = {"servers": [{"server": server}, {}]}
        pi.env |= {"PI_SEARCH_IN": "mcp", "PI_MCP_REGISTRY": registry.url}
        screen = terminal(height=60, width=160)
        assert "mcp: left out 1" in screen.enter("/packages notes", then="mcp · 1 · Keeps notes")
        assert "pi mcp add ada-notes --url" in screen.enter("", then="Install it for")
        screen.enter("this project", then="Added ada-notes")
    assert "ada-notes" in (pi.cwd / ".pi/mcp.json").read_text()


def test_an_unknown_price_is_never_shown_as_zero(pi, model, terminal):
    model.configure(pi.agent_dir, cost={"input": 1000}, contextWindow=200_000)
    screen = terminal("--model", "other")
    screen.enter("hello", then="$? ")
    screen.enter("/session", then="$? (a model's price is unknown")
    screen.enter("/model local/m", then="%/200k")
    screen.enter("again", then="$0.010+? ")
