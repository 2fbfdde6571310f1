"""The real program in a real terminal: tmux, on a socket of its own."""

import shlex
import subprocess
import tempfile
import time


class Tmux:
    def __init__(self, pi, *args, width=100, height=30, env=None):
        self._folder = tempfile.TemporaryDirectory()
        self._env = pi.env | {"LANG": "C.UTF-8", "LC_ALL": "C.UTF-8"} | (env or {})
        # The shell that follows reports how the program ended, and in what state it left the terminal.
        program = shlex.join([pi.program, *map(str, args)])
        after = "echo exit=$?; stty -a | grep -o -- '-*icanon'; exec sleep 600"
        self("new-session", "-d", "-x", width, "-y", height, "-c", pi.cwd, "sh", "-c", f"{program}; {after}")

    def __call__(self, *args, **options):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/socket", *map(str, args)]
        return subprocess.run(
            command, env=self._env, check=True, capture_output=True, text=True, **options
        ).stdout

    def text(self, *flags):
        """The scrollback and the screen."""
        return self("capture-pane", "-p", "-S", "-", *flags)

    def visible(self, *flags):
        return self("capture-pane", "-p", *flags)

    def press(self, *keys):
        self("send-keys", *keys)

    def type(self, text):
        self("send-keys", "-l", "--", text)

    def enter(self, text, then=None):
        self.type(text)
        self.press("Enter")
        return then and self.shows(then)

    def paste(self, text):
        self("load-buffer", "-", input=text)
        self("paste-buffer", "-p")

    def shows(self, text):
        return self.until(lambda screen: text in screen)

    def hides(self, text):
        return self.until(lambda screen: text not in screen)

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition(screen := self.visible()):
            assert time.monotonic() < deadline and "icanon" not in screen, self.text()
            time.sleep(0.03)
        return screen

    def close(self):
        self("kill-server")
        self._folder.cleanup()
