"""The policy key `drafts`, which lets authors run their own unsigned work, confined."""

import json
import os
from unittest import mock

import pytest

from pi_common.permissions import Permissions
from pi_host.packages.temporary import temporary_packages
from pi_host.security import sandbox
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.trust.decisions import Trust
from pi_sdk import PiError
from pi_sdk.testing import call
from pi_sdk.testing.agent import Agent
from tests.support.packages import extension, folder, wheel_file

pytestmark = pytest.mark.skipif(not sandbox.enforcer(), reason="nothing here can confine a process")

REFUSING = {
    "allowedSources": ["pypi:acme-*"],
    "requireSignature": True,
    "run": {"untrusted": "refuse"},
    "unmanaged": "refuse",
}
FOR_THE_AGENT = {
    "require": ["acme-guard"],
    "settings": {"allowedProviders": ["anthropic"], "toolPolicy": [{"tool": "*", "action": "deny"}]},
}
DRAFTS = {"drafts": {"filesystem": ["workspace"]}}


def company(user, rules):
    user.env["PI_SYSTEM_POLICY"] = str(folder(user.home, {"company.json": rules}) / "company.json")


def tried(user, source):
    with user.acting():
        return temporary_packages(user.places, Rulebook(user.places).for_user, str(source))


@pytest.fixture
def draft(user):
    return folder(user.home / "kit", {"extensions/kit.py": extension("answer")})


@pytest.mark.parametrize("rule", REFUSING)
def test_each_rule_on_origins_refuses_a_draft_and_names_the_way_out(user, draft, rule):
    company(user, {rule: REFUSING[rule]})
    with pytest.raises(PiError, match=f"(?s)`{rule}.*`drafts`"):
        tried(user, draft)


def test_a_draft_gets_no_more_than_policy_and_its_own_manifest_both_allow(user, draft):
    company(user, REFUSING | DRAFTS)
    for source in (draft, wheel_file(user.home, "built")):
        assert tried(user, source)[0].permissions == Permissions(filesystem=("workspace",))
    folder(draft, {"pi.toml": '[permissions]\nfilesystem = ["workspace:read", "~"]\nprocess = true'})
    assert tried(user, draft)[0].permissions == Permissions(filesystem=("workspace:read",))
    company(user, REFUSING | {"drafts": {}})
    assert tried(user, draft)[0].permissions == Permissions()


def test_only_the_folder_that_e_names_is_a_draft(user, server, draft):
    company(user, REFUSING | DRAFTS)
    server.npm("kit", "1.0.0", {"extensions/kit.py": extension("answer")})
    for source in ("npm:kit", folder(user.home / "bundle", {"pi.toml": 'packages = ["../kit"]'})):
        with pytest.raises(PiError, match="kit is refused"):
            tried(user, source)
    assert "is refused" in user.refused("install", "--yes", draft)


def test_drafts_lifts_no_other_rule_and_no_other_files_rules(user, draft):
    company(user, DRAFTS | {"deny": ["kit"]})
    with pytest.raises(PiError, match="`deny`"):
        tried(user, draft)
    company(user, REFUSING)
    user.policy(**DRAFTS)
    with pytest.raises(PiError, match=r"company\.json"):
        tried(user, draft)


def test_a_packages_test_and_check_pass_under_a_whole_policy_that_has_drafts(user, tmp_path):
    user("new", "hello")
    company(user, REFUSING | FOR_THE_AGENT | DRAFTS)
    assert "tools: greet" in user("check", "hello", "--strict").stdout
    with user.acting():
        run = Agent(user.cwd / "hello", folder(tmp_path / "run", {".keep": ""})).run(
            "Go", script=[call("greet", name="you")]
        )
    assert run.results[0].text == "Hello, you!"


def test_a_test_is_no_way_round_the_rules_for_real_work(pi, user):
    company(user, FOR_THE_AGENT)
    as_a_test = {"PI_AUTHOR_DIR": str(user.agent_dir)}
    said = pi("-p", "Go", env=as_a_test, code=1).stderr
    assert "requires the package acme-guard" in said and "`drafts`" in said
    company(user, FOR_THE_AGENT | DRAFTS)
    with user.acting():
        assert "acme-guard" in Rulebook(user.places).for_agent(Trust(False)).required
        with mock.patch.dict(os.environ, as_a_test):  # which does not reach what other agents start
            [file] = Rulebook(user.places).for_other_agent(Trust(False)).files
            assert file.settings == FOR_THE_AGENT["settings"]
    far = {"baseUrl": "https://models.invalid", "api": "openai-completions", "apiKey": "k"}
    user.write("models.json", json.dumps({"providers": {"far": far | {"models": [{"id": "m"}]}}}))
    done = pi("-p", "--model", "far/m", "Go", env=as_a_test, code=1)
    assert "only models on this machine" in done.stderr
