import json

from PIL import Image

from tests.support.agent import write


def test_lines_history_and_large_pastes(model, terminal):
    screen = terminal()
    screen.type("one")
    screen.press("C-j")
    screen.type("two\x1b[13;2uthree\x1b[27;5;49~ ")  # shift+enter, and a chord that is bound to nothing
    pasted = "\n".join(f"line {n}" for n in range(500))
    screen.paste(pasted)
    screen.shows("[paste #1: 500 lines]")
    screen.enter("", then="↑10")
    screen.hides("Working")
    screen.press("Up")
    screen.enter("", then="↑20")
    assert model.sent("user") == [f"one\ntwo\nthree {pasted}"] * 2


def test_commands_files_and_paths_are_completed(pi, model, terminal):
    write(pi.agent_dir / "prompts/review.md", "---\ndescription: Look it over\n---\nReview $1")
    write(pi.cwd / "src/deep/widget.py", "")
    write(pi.cwd / "built/widget.py", "")
    write(pi.cwd / ".gitignore", "built/\n")
    screen = terminal()
    screen.type("/rev")
    screen.shows("Look it over")
    screen.press("Tab")
    screen.type("@widg")
    assert "built" not in screen.shows("→ src/deep/widget.py")
    screen.press("Tab")
    screen.type("sr")
    screen.press("Tab")
    screen.shows("/review @src/deep/widget.py src/")
    screen.enter("", then="done")
    assert model.sent("user") == ["Review @src/deep/widget.py"]


def test_a_shell_command_reaches_the_model_unless_it_is_private(model, terminal):
    screen = terminal()
    screen.enter("!echo open$((1+1))", then="open2")
    screen.hides("Working")
    screen.enter("!!echo private$((1+1))", then="private2")
    screen.hides("Working")
    screen.enter("!sleep 600", then="Working")
    screen.press("Escape")
    screen.shows("(cancelled)")
    screen.enter("go", then="done")
    assert "open2" in str(model.requests) and "private2" not in str(model.requests)


def test_the_external_editor_and_a_dropped_image(pi, model, terminal):
    Image.new("RGB", (4, 4)).save(pi.cwd / "a shot.png")
    screen = terminal(env={"VISUAL": "sed -i s/draft/final/"})
    screen.type("a draft ")
    screen.press("C-g")
    screen.shows("a final")
    screen.paste(f"'{pi.cwd}/a shot.png'")
    screen.enter("", then="done")
    assert model.sent("user")[0].startswith("a final") and "data:image/png" in json.dumps(model.requests)


def test_keybindings_replace_the_usual_keys(pi, model, terminal):
    keys = {"tui.input.submit": "Ctrl+S", "tui.input.newLine": ["enter"], "app.exit": "hyper+q"}
    write(pi.agent_dir / "keybindings.json", keys | {"tui.editor.deleteToLineStart": []})
    screen = terminal(until="'hyper+q' is not a key", width=200)
    screen.enter("one")
    screen.type("two")
    screen.press("C-u", "C-s")
    screen.shows("done")
    assert model.sent("user") == ["one\ntwo"]
