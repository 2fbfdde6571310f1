"""What a new release of Pi adds to its interfaces, or takes from them, fails here until it is looked at."""

import json
from pathlib import Path

import pytest

from pi_host.cli.agent.flags import GROUPS
from pi_host.modes.rpc.commands import Commands
from pi_host.modes.tui.commands import BUILT_IN
from pi_host.packages.node.runtime import LIBRARY, pi_version
from pi_sdk.hookspecs import HEARING
from tests.support.pi_interface import RECORD, names_in

OURS = {
    "event": set(HEARING),
    "flag": {name for group in GROUPS.values() for flag in group for name in flag.opts + flag.secondary_opts},
    "rpc": set(dir(Commands)),
    "command": set(BUILT_IN),
}
# docs/differences.md and docs/typescript.md tell users of these.
LEFT_OUT = {
    "event": {"project_trust", "cache_warming_decision"},
    "flag": {"--help", "--version"},  # which the command has, outside these groups
    "rpc": set(),
    "command": {"share", "bug", "changelog"},
}


def test_the_reference_and_the_manual_have_the_release_that_is_pinned(reference):
    installed = json.loads((reference / "node_modules" / LIBRARY / "package.json").read_text())
    assert installed["version"] == pi_version(), f"run .ci/reference {reference}"
    assert f"follows Pi {pi_version()}," in (Path(__file__).parents[1] / "docs/differences.md").read_text()


def test_pi_has_no_name_that_is_new_to_us_and_has_lost_none(reference):
    now, known = names_in(reference), set(RECORD.read_text().splitlines())
    changes = [f"new: {name}" for name in sorted(now - known)]
    changes += [f"gone: {name}" for name in sorted(known - now)]
    if changes:
        advice = (
            "Follow each, or say in the manual that it differs. Then: python -m tests.support.pi_interface"
        )
        pytest.fail("\n".join([*changes, advice]), pytrace=False)


@pytest.mark.parametrize("kind", OURS)
def test_we_have_each_of_pis_names_but_for_those_left_out(reference, kind):
    theirs = {name.split()[1] for name in names_in(reference) if name.split()[0] == kind}
    assert theirs - OURS[kind] == LEFT_OUT[kind]
