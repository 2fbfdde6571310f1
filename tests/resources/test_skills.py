import pytest

from pi_common.frontmatter import read_body
from pi_host.resources.skills import read_skill
from tests.support.agent import write

SKILL = "---\nname: deploy\ndescription: Use when: the build fails\n---\nOne\n\n---\n\nTwo\n"


@pytest.mark.parametrize("saved", [SKILL, "\ufeff" + SKILL, SKILL.replace("\n", "\r\n"), "\n\n" + SKILL])
def test_a_skill_loads_however_it_was_saved(tmp_path, saved):
    (path := tmp_path / "SKILL.md").write_bytes(saved.encode())
    assert read_skill(path)["description"] == "Use when: the build fails"
    assert read_body(path) == "One\n\n---\n\nTwo"


def test_skills_are_listed_and_read_on_demand(pi, model):
    path = write(pi.agent_dir / "skills/deploy/SKILL.md", SKILL)
    write(
        pi.home / ".agents/skills/quiet/SKILL.md",
        "---\ndescription: <x>\ndisable-model-invocation: true\n---",
    )
    pi("-p", "hello", "/skill:deploy to staging")
    [system] = model.sent("system", 0)
    assert f"<location>{path}</location>" in system and "Two" not in system and "quiet" not in system
    assert model.sent("user")[-1].endswith("One\n\n---\n\nTwo\n</skill>\n\nto staging")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (b"no frontmatter", "no `description`"),
        (b'---\nname: a\ndescription: "open\n---\n', ":4: the frontmatter is not valid YAML"),
        (b"---\ndescription: caf\xe9\n---\n", ":2: not UTF-8"),
        (b"---\ndescription: " + b"[" * 5000 + b"\n---\n", "not valid YAML"),
        (b"---\n" + b"a: b\n" * 20_000 + b"---\n", "over the limit"),
    ],
    ids=["bare", "quote", "latin-1", "deep", "long"],
)
def test_a_skill_that_is_skipped_is_named_with_the_reason_and_the_rest_load(pi, model, text, why):
    write(pi.agent_dir / "skills/deploy/SKILL.md", SKILL)
    (bad := write(pi.agent_dir / "skills/bad/SKILL.md", "")).write_bytes(text)
    [warning] = pi("-p", "hello").stderr.splitlines()
    assert str(bad) in warning and why in warning
    assert "<name>deploy</name>" in model.sent("system")[0]
