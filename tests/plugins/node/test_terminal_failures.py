# ruff: noqa: E501  (lines of TypeScript)
"""An extension that has a part of the terminal is slow or fails, and the user loses neither keys nor text."""

import pytest

from tests.plugins.node.test_terminal_api import extension
from tests.support.agent import wait_for, write

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("with_node")]


def test_ctrl_c_takes_back_a_terminal_that_was_never_returned(pi, model, terminal):
    body = """
        pi.registerCommand("take", { handler: (word, { ui }) => ui.custom((tui) => {
            tui.stop();
            process.stdout.write(`mine ${word}\\n`);
            throw new Error(`spilt ${word}`);
        }) });
    """
    extension(pi, body)
    tmux = terminal()
    for word in ("once", "twice"):
        tmux.enter(f"/take {word}", f"mine {word}")
        tmux.press("C-c")
        tmux.until(lambda screen, word=word: f"spilt {word}" in " ".join(screen.split()))
    tmux.enter("go", "done")


def test_what_is_typed_while_an_editor_is_being_made_is_kept(pi, model, terminal):
    body = """
        class Own extends CustomEditor { render(width) { return [...super.render(width), "its own"]; } }
        pi.on("session_start", (_, { ui }) => ui.setEditorComponent((...given) => {
            fs.writeFileSync("making", "");
            while (!fs.existsSync("go on"));
            return new Own(...given);
        }));
    """
    extension(pi, body)
    tmux = terminal()
    wait_for((pi.cwd / "making").exists)
    tmux.type("early")
    tmux.shows("early")
    write(pi.cwd / "go on", "")
    tmux.shows("its own")
    tmux.enter(" words", "done")
    assert model.sent("user") == ["early words"]


def test_our_editor_gets_the_keys_of_one_that_fails_to_draw_beneath_an_overlay(pi, model, terminal):
    body = """
        class Frail extends CustomEditor {
            render(width) { if (this.getText().includes("#")) throw new Error("spilt"); return super.render(width); }
        }
        pi.on("session_start", (_, { ui }) => {
            ui.setEditorComponent((...given) => new Frail(...given));
            ui.custom(() => new Text("a toast", 0, 0), { overlay: true, overlayOptions: { row: 0, nonCapturing: true } });
        });
    """
    extension(pi, body)
    tmux = terminal(until="a toast")
    tmux.type("kept#")
    tmux.shows("spilt")
    tmux.type("going")
    tmux.shows("kept#going")
