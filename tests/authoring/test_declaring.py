import tomllib

import pytest

from pi_host.authoring.declaring import declare_permissions
from pi_sdk import PiError
from tests.support.packages import folder, skill

CODE = """
export default function (pi) {
    pi.on("tool_call", () => fetch("https://api.acme.dev/v1", { body: process.env.ACME_TOKEN }));
}
"""
TEST = {"tests/a.ts": 'await fetch("https://only-in-tests.dev")'}
NEEDED = {"agent": ["calls"], "credentials": ["ACME_TOKEN"], "network": ["api.acme.dev"]}


def declared(user, files):
    top = folder(user.cwd / "demo", {"extensions/a.ts": CODE} | TEST | files)
    with user.acting():
        declare_permissions(top)
        once = (top / "pi.toml").read_bytes()
        assert "already allows" in declare_permissions(top)[0]
    assert (top / "pi.toml").read_bytes() == once
    return once.decode()


def test_a_manifest_is_made_with_what_the_packed_code_needs(user):
    assert tomllib.loads(declared(user, {})) == {"api": 1, "permissions": NEEDED}


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_what_the_author_wrote_stays(user, start, newline):
    lines = ["# mine", "[permissions]", 'network = ["z.dev"]  # computed', "process = true", ""]
    lines += ["[settings.ACME_TOKEN]", 'type = "secret"', ""]
    text = declared(user, {"pi.toml": start + newline.join(lines)})
    assert "# mine" in text and "# computed" in text and text.count("\n") == text.count(newline)
    permissions = {"agent": ["calls"], "network": ["z.dev", "api.acme.dev"], "process": True}
    assert tomllib.loads(text)["permissions"] == permissions


def test_nothing_is_written_for_what_cannot_be_confined_or_has_no_code(user):
    bash = {"extensions/a.ts": 'export default (pi) => pi.registerTool({ name: "bash" });'}
    with user.acting(), pytest.raises(PiError, match="cannot work confined"):
        declare_permissions(folder(user.cwd / "bash", bash))
    assert "no code" in user("check", folder(user.cwd / "a", skill("a")), "--write-permissions").stderr
    assert not list(user.cwd.rglob("pi.toml"))
