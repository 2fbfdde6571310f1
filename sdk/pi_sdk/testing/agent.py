"""Running a package in the real `pi`, as a user would: in another process, under its own manifest."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pi_sdk.messages import text_of
from pi_sdk.testing.model import Step, scripted_model

_ALONE = ("--no-extensions", "--no-skills", "--no-prompt-templates", "--no-themes", "--no-context-files")


@dataclass(frozen=True)
class Result:
    """What a tool call came to."""

    name: str
    text: str
    is_error: bool
    details: Any


@dataclass(frozen=True)
class Run:
    events: list[dict[str, Any]]  # as `--mode json` prints them
    requests: list[dict[str, Any]]  # what the scripted model was sent, in the Chat Completions format
    stderr: str  # notices, warnings, denied permissions and what commands returned

    @property
    def answer(self) -> str:
        """The text of the last reply."""
        return "".join(text_of(message["content"]) for message in self._messages("assistant")[-1:])

    @property
    def results(self) -> list[Result]:
        return [
            Result(each["toolName"], text_of(each["content"]), each["isError"], each.get("details"))
            for each in self._messages("toolResult")
        ]

    @property
    def prompts(self) -> list[str]:
        """What the user said, once skills and templates were expanded."""
        return [text_of(message["content"]) for message in self._messages("user")]

    @property
    def system_prompt(self) -> str:
        return text_of(self.requests[-1]["messages"][0]["content"])

    @property
    def tools(self) -> list[str]:
        """The tools that the model was last offered."""
        return [tool["function"]["name"] for tool in self.requests[-1].get("tools", ())]

    @property
    def errors(self) -> list[str]:
        """Extensions that failed, and replies that did. A tool's error is one of the `results`."""
        failed = [event for event in self.events if event["type"] == "extension_error"]
        return [f"{event['package']} failed in {event['event']}: {event['error']}" for event in failed] + [
            message["errorMessage"] for message in self._messages("assistant") if "errorMessage" in message
        ]

    def _messages(self, role: str) -> list[dict[str, Any]]:
        ended = [event["message"] for event in self.events if event["type"] == "message_end"]
        return [message for message in ended if message["role"] == role]


class Agent:
    """Fill `workspace` with files, `settings` as settings.json and `env` with variables, then `run`."""

    def __init__(self, package: Path, folder: Path) -> None:
        self.package = Path(package).resolve()
        self.workspace, self.agent_dir = folder / "workspace", folder / "agent"
        self.settings: dict[str, Any] = {"retry": {"enabled": False}}
        self.env: dict[str, str] = {}
        self.secrets: dict[str, str] = {}  # those that its pi.toml declares
        self.timeout = 120.0
        self.workspace.mkdir()
        self.agent_dir.mkdir()

    def run(
        self,
        *prompts: str,
        script: Sequence[Step] = (),
        model: str = "scripted/scripted",
        flags: Sequence[str] = (),
        check: bool = True,
    ) -> Run:
        """Say each prompt in turn. A step of `script` is one reply: text, a `call`, or a list of those.

        With `check`, the test fails if the run has `errors` or leaves some of the script unsaid.
        """
        __tracebackhide__ = True
        requests: list[dict[str, Any]] = []
        with scripted_model(script, requests) as models:
            self._write("models.json", models)
            if self.secrets:
                entry = {"type": "api_key", "env": self.secrets}
                self._write("auth.json", {f"package:path:{self.package}": entry})
            options = ["--mode=json", "--no-session", f"--model={model}", f"--extension={self.package}"]
            done = self._pi(*options, *_ALONE, *flags, "--", *prompts)
        run = Run(list(map(json.loads, done.stdout.splitlines())), requests, done.stderr.decode())
        if check and run.errors:
            raise AssertionError("\n".join(run.errors))
        if check and len(requests) < len(script):
            raise AssertionError(f"The model was never asked for {script[len(requests)]!r}\n{run.stderr}")
        return run

    def check(self) -> dict[str, list[str]]:
        """Pass `pi check`, and return the names of the package's tools, commands, skills and so on."""
        __tracebackhide__ = True
        contents: dict[str, list[str]] = json.loads(self._pi("check", "--json", self.package).stdout)[
            "contents"
        ]
        return contents

    def _write(self, name: str, value: Mapping[str, Any]) -> None:
        (self.agent_dir / name).write_text(json.dumps(value))

    def _pi(self, *args: str | Path) -> "subprocess.CompletedProcess[bytes]":
        __tracebackhide__ = True
        self._write("settings.json", self.settings)
        # The author's own folder has the copy of a company's policy, and Pi's libraries.
        authors = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser().resolve()
        folders = {"PI_CODING_AGENT_DIR": str(self.agent_dir), "PI_AUTHOR_DIR": str(authors)}
        done = subprocess.run(
            [sys.executable, "-P", "-m", "pi_host", *args],
            cwd=self.workspace,
            env={**os.environ, **self.env, **folders},
            input=b"",
            capture_output=True,
            timeout=self.timeout,
        )
        if done.returncode:
            said = (done.stdout[-4000:] + done.stderr).decode(errors="replace")
            raise AssertionError(f"pi exited with {done.returncode}:\n{said}")
        return done
