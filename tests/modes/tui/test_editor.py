import json

from PIL import Image

from tests.support.agent import PRELUDE, write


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
    screen.shows("/review src/deep/widget.py src/")
    screen.enter("", then="done")
    assert model.sent("user") == ["Review src/deep/widget.py"]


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
    screen.type("a draft of ")
    screen.paste("/no/such.png")
    screen.press("C-g")
    screen.shows("a final")
    screen.paste(f"'{pi.cwd}/a shot.png'")
    screen.enter("", then="done")
    assert model.sent("user")[0].startswith("a final of /no/such.png @")
    assert "data:image/png" in json.dumps(model.requests)


def test_keybindings_replace_the_usual_keys(pi, model, terminal):
    keys = {"tui.input.submit": "Ctrl+S", "tui.input.newLine": ["enter"], "app.exit": "hyper+q"}
    write(pi.agent_dir / "keybindings.json", keys | {"tui.editor.deleteToLineStart": []})
    screen = terminal(until="'hyper+q' is not a key", width=200)
    screen.enter("one")
    screen.type("two")
    screen.press("C-u", "C-s")
    screen.shows("done")
    assert model.sent("user") == ["one\ntwo"]


def test_a_paste_is_one_unit_for_every_key(model, terminal):
    screen, pasted = terminal(), "\n".join(f"line {n}" for n in range(30))
    for number, keys in enumerate((["BSpace"], ["C-w"], ["Left", "DC"], ["M-b", "M-d"], ["Left", "C-k"]), 1):
        screen.paste(pasted)
        screen.shows(f"[paste #{number}: 30 lines]")
        screen.press(*keys)
        assert "lines" not in screen.hides("[paste")
    screen.press("C-y", "Left")
    screen.type("<")
    screen.press("Right")
    screen.enter("> [paste #1: 30 lines]", then="done")
    assert model.sent("user") == [f"<{pasted}> [paste #1: 30 lines]"]


def test_a_long_line_breaks_between_words_and_the_arrows_follow_its_rows(model, terminal):
    screen = terminal(width=24)
    screen.enter("earlier", then="done")
    screen.type("alpha bravo charlie deltaforce echo foxtrot 漢字 golf")
    screen.shows("\nalpha bravo charlie\ndeltaforce echo foxtrot\n漢字 golf\n")
    screen.press("Up", "1", "Up", "2", "Down", "Down", "3")
    screen.shows("\nalpha brav2o charlie\ndeltaforc1e echo\nfoxtrot 漢3字 golf\n")
    screen.press("Up", "Up", "Up")
    screen.shows("─\nearlier\n─")


def test_arguments_are_completed_and_enter_takes_only_a_chosen_one(pi, model, terminal):
    code = '@command(complete=lambda: {"staging": "for trying", "stable": ""})\n'
    code += 'def ship(args): return f"<{args}>"'
    write(pi.agent_dir / "extensions/ship.py", PRELUDE + code)
    screen = terminal()
    screen.type("/model oth")
    screen.shows("local/other")
    screen.press("Tab", "Enter")
    screen.shows("other · medium")
    screen.type("/ship sta")
    screen.shows("for trying")
    screen.enter("", then="<sta>")
    screen.type("/ship stagx")
    screen.press("BSpace")
    screen.shows("for trying")
    screen.press("Down", "Enter")
    screen.shows("<staging>")
