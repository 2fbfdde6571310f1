import pytest

from pi_host.packages.node.program import version_of
from pi_host.security.programs import behind_shim


@pytest.mark.parametrize("ask", [version_of, behind_shim])
def test_a_node_that_is_only_asked_a_question_has_none_of_our_streams(ask, tmp_path, capfd):
    """Node resets a terminal among them as it ends, which left the editor echoing and deaf."""
    node = tmp_path / "node"
    node.write_text("#!/bin/sh\necho v24.0.0; echo heard >&2\n")
    node.chmod(0o755)
    assert ask(str(node)).endswith("24.0.0")
    assert capfd.readouterr() == ("", "")
