"""Lending git the token, which is in no URL, command line or configuration.

It is in a private temporary file. A second file configures a credential helper that reads the first, for
GitHub's host alone. Git ignores an include that is missing, so a clone that names the second file goes back
to its user's own helpers when the session ends.
"""

import shlex
import tempfile
from pathlib import Path

from pi_sdk import Context


class GitLogin:
    def __init__(self, site: str) -> None:
        self.site = site
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._config: Path | None = None

    def setting(self, token: str, ctx: Context) -> str:
        """What to give git's `-c`."""
        if not self._folder:
            self._folder = tempfile.TemporaryDirectory(prefix="pi-github-")
            helper = f'!f() {{ test "$1" != get || cat {shlex.quote(self._folder.name)}/login; }}; f'
            # Not in the shared temporary folder, where another user could later put commands at that path.
            ctx.data_dir.mkdir(parents=True, exist_ok=True)
            self._config = ctx.data_dir / f"{Path(self._folder.name).name}.gitconfig"
            # The empty helper drops the user's own, which git would ask to save the token.
            self._config.write_text(
                f"[credential {_quoted(self.site)}]\nhelper =\nhelper = {_quoted(helper)}\n"
            )
        self.renew(token)
        return f"include.path={self._config}"

    def renew(self, token: str) -> None:
        if self._folder:
            draft = Path(self._folder.name, "draft")
            draft.write_text(f"username=x-access-token\npassword={token}\n")
            draft.replace(draft.with_name("login"))

    def close(self) -> None:
        if self._folder and self._config:
            self._config.unlink(missing_ok=True)
            self._folder.cleanup()


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
