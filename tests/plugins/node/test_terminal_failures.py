# ruff: noqa: E501  (lines of TypeScript)
"""An extension that has a part of the terminal is slow or fails, and the user loses neither keys nor text."""

import os
import signal
import subprocess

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


def test_a_signal_ends_the_program_while_an_extension_has_the_terminal(pi, model, terminal):
    body = """
        pi.registerCommand("take", { handler: (_, { ui }) => ui.custom((tui) => {
            tui.stop();
            spawn("sh", ["-c", "echo napping; sleep 60"], { stdio: "inherit" });
            return new Text("");
        }) });
    """
    extension(pi, body)
    tmux = terminal()
    tmux.enter("/take", "napping")
    shell = tmux("display", "-p", "#{pane_pid}").strip()
    os.kill(int(subprocess.check_output(["pgrep", "-P", shell])), signal.SIGTERM)
    assert "exit=143\nicanon" in tmux.shows("icanon")


def test_what_fails_at_every_frame_or_key_is_named_once(pi, model, terminal):
    body = """
        pi.registerMarkdownTransformer(() => { throw new Error("spilt-text"); });
        pi.on("session_start", (_, { ui }) => {
            ui.addAutocompleteProvider(() => ({ getSuggestions() { throw new Error("spilt-offers"); } }));
            ui.notify("provider added");
        });
    """
    extension(pi, body)
    tmux = terminal(until="provider added")
    tmux.type("/se")
    tmux.shows("spilt-offers")
    tmux.type("ssion")
    tmux.shows("→ session")
    tmux.press("C-c")
    tmux.enter("go", "done")
    assert [tmux.text().count(each) for each in ("spilt-text", "spilt-offers")] == [1, 1]


def test_an_overlay_that_is_taller_than_the_screen_starts_at_the_top(pi, model, terminal):
    body = """
        const lines = Array.from({ length: 40 }, (_, number) => `row ${number}`);
        pi.on("session_start", (_, { ui }) => void ui.custom(() => ({ render: () => lines, invalidate() {} }), { overlay: true }));
    """
    extension(pi, body)
    screen = terminal(until="row 0").visible()
    assert "row 0" in screen.split("\n")[0] and "row 29" in screen


def test_a_reload_ends_a_process_that_a_component_has_hung(pi, model, terminal):
    body = """
        pi.registerCommand("open", { handler: (_, { ui }) =>
            ui.custom(() => ({ render: () => ["a box"], invalidate() {}, handleInput() { for (;;); } }), { overlay: true }) });
    """
    extension(pi, body)
    write(pi.agent_dir / "settings.json", {"extensionTimeoutMs": 3000})
    tmux = terminal()
    tmux.enter("/open", "a box")
    tmux.press("x", "C-c", "C-c", "C-c")
    tmux.hides("a box")
    assert "did not answer" in " ".join(tmux.enter("/reload", "Reloaded.").split())
    tmux.enter("/open", "a box")


def test_a_component_finds_the_terminals_size_in_process_stdout(pi, model, terminal):
    body = """
        const render = () => [`${process.stdout.columns} by ${process.stdout.rows}`];
        pi.on("session_start", (_, { ui }) => void ui.custom(() => ({ render, invalidate() {} }), { overlay: true }));
    """
    extension(pi, body)
    tmux = terminal(until="100 by 30")
    tmux("resize-window", "-x", 60, "-y", 20)
    tmux.shows("60 by 20")
