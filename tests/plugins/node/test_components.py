# ruff: noqa: E501  (lines of TypeScript)
import pytest

from pi_host.modes.tui.display.coloured import coloured
from tests.support.agent import write
from tests.support.model import call
from tests.support.node import script

COMPONENTS = """
    const lines = (make) => ({ render: (width) => make(width), invalidate() {} });
    pi.on("session_start", (_, { ui }) => {
        ui.setHeader(() => lines(() => ["own header"]));
        ui.setFooter((_, theme) => lines(() => [theme.fg("accent", "own footer")]));
        ui.setWidget("w", () => lines((width) => [`${width} wide\\x1b]0;stolen\\x07\\x1b[2J`]), { placement: "belowEditor" });
        ui.onTerminalInput((data) => (data === "\\x1b[15~" ? (ui.notify("took F5"), { consume: true }) : undefined));
    });
    const picker = (overlay) => async (_, { ui }) => {
        const chosen = await ui.custom((tui, _theme, _keys, done) => {
            const list = new SelectList(["red", "blue"].map((value) => ({ value, label: value })), 5, getSelectListTheme());
            list.onSelect = async ({ value }) => done((await ui.confirm("Sure?", "")) ? value : "neither");
            return list;
        }, { overlay });
        ui.notify(`chose ${chosen}`);
    };
    pi.registerCommand("pick", { handler: picker(false), getArgumentCompletions: () => [{ value: "quickly", label: "" }] });
    pi.registerCommand("float", { handler: picker(true) });
    pi.registerCommand("stuck", { handler: (_, { ui }) =>
        ui.custom(() => ({ ...lines(() => ["stuck here"]), handleInput() { for (;;); } })) });
    pi.registerMessageRenderer("memo", (message, { expanded }) => new Text(`memo ${message.content} ${expanded}`));
    pi.registerEntryRenderer("mark", (entry) => new Text(`mark ${entry.data}`));
    pi.registerShortcut("alt+m", { handler() {
        pi.sendMessage({ customType: "memo", content: "hi", display: true });
        pi.appendEntry("mark", 7);
    } });
    tool("drawn", () => "plain", {
        renderCall: (args) => new Text(`calling ${args.it}`, 0, 0),
        renderResult: (result, _options, _theme, { args }) => new Text(`${args.it} gave ${result.content[0].text}`, 0, 0),
    });
"""
IMPORTS = """
import { SelectList, Text } from "@earendil-works/pi-tui";
import { getSelectListTheme } from "@earendil-works/pi-coding-agent";
"""


@pytest.mark.usefixtures("with_node")
def test_components_draw_and_take_keys_and_a_stuck_one_lets_the_editor_go(pi, model, terminal):
    script(pi.agent_dir / "extensions/a.ts", COMPONENTS, IMPORTS)
    tmux = terminal(until="own footer")
    screen = tmux.shows("100 wide")
    assert "own header" in screen and "stolen" not in screen + tmux("display", "-p", "#T")
    tmux.press("F5")
    tmux.shows("took F5")
    tmux.type("/pick q")
    tmux.shows("quickly")
    tmux.press("C-u")
    for command, keys, chosen in (("/pick", ["Down", "Enter"], "blue"), ("/float", ["Enter"], "red")):
        tmux.enter(command, "→ red")
        tmux.press(*keys)
        tmux.shows("Sure?")
        tmux.press("Up", "Enter")
        tmux.shows(f"chose {chosen}")
    tmux.press("M-m")
    assert "memo hi false" in tmux.shows("mark 7")
    model.script = [call("drawn", it="x")]
    assert "✓ calling x" in tmux.enter("go", "x gave plain")
    tmux.press("C-o")
    tmux("resize-window", "-x", 80)
    tmux.shows("80 wide")
    tmux.enter("/stuck", "stuck here")
    tmux.press("a", "C-c", "C-c", "C-c")
    tmux.hides("stuck here")
    tmux.type("still typing")
    tmux.shows("still typing")


def test_python_has_components_too(pi, model, terminal):
    code = """
from pi_sdk import command, hookimpl

class Counter:
    count = 0

    def render(self, width):
        return [f"\\x1b[31mcount {self.count}\\x1b[0m of {width}"]

    def handle_input(self, data):
        self.count += data == "\\x1b[A"
        return self.count if data == "\\r" else None

@command
async def count(ctx):
    '''Count.'''
    result = await ctx.ui.custom(counter := Counter())
    await ctx.ui.show("keys", counter, "footer")
    return f"counted {result}"

@command
async def listen(ctx):
    '''Watching keys takes a permission, which a surface that is only named so has not shown.'''
    status = await ctx.ui._link.ask("status")
    return f"heard {list(await ctx.ui._next_input(0, status['height']))}"

@hookimpl
def pi_commands():
    return [count, listen]
"""
    write(pi.agent_dir / "extensions/a.py", code)
    tmux = terminal()
    tmux.enter("/count", "count 0 of 100")
    tmux.press("Up", "x", "Up", "Enter")
    screen = tmux.shows("counted 2")
    assert screen.rstrip().endswith("count 2 of 100") and "/128k" not in screen
    tmux.enter("/listen", "heard ['width', 'height']")


def test_only_text_and_colour_pass():
    hostile = "\x1b[31ma\x1b]52;c;eA==\x07\x1b[2J\x1bP+q\x1b\\\x01\x1b[6n\x02\x9b6n\x1bc\x1b[0mb"
    [line] = coloured([hostile], 80)
    assert line == [("ansired", "a\\x01\\x02\\x9b6n\\x1bc"), ("", "b")]
    assert coloured(["\x1b[38;2;999;0;0;48;2;0;0;256mx"], 5)[0][0][0].strip() == ""
    assert coloured(["日本語"], 5) == [[("", "日本")]]


@pytest.mark.usefixtures("with_node")
def test_what_is_no_fault_in_pi_starts_in_silence(pi, model, terminal):
    body = """
        tool("bash", () => "");
        pi.registerCommand("mcp", { handler() {} });
        pi.registerShortcut("escape escape", { handler() {} });
        for (const event of ["session_switch", "cache_warming_decision"]) pi.on(event, () => {});
        pi.on("session_start", (_, { ui }) => ui.setFooter(() => ({ render: () => [], invalidate() {} })));
    """
    script(pi.agent_dir / "extensions/a.ts", body)
    tmux = terminal(until="replaced: builtin:mcp, bash (by")
    screen = tmux.enter("go", "done")
    assert "warning" not in screen and "/128k" not in screen
