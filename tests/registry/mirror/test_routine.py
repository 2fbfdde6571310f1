"""The mirror over time: old locks, several sources for one release, failures, and a new organisation."""

import os

import pytest

from tests.registry import services
from tests.registry.mirror.conftest import Company
from tests.registry.site import Site
from tests.support.packages import advisory, skill, wheel

pytestmark = pytest.mark.long
SKILL = skill("a")


@pytest.fixture
def team(tmp_path, trust_env, server, user):
    """A company whose registry has no organisation."""
    env = trust_env | {"PI_REGISTRY_DATA": str(tmp_path / "registry"), "PI_REGISTRY_MAX_UPLOAD_MB": "1"}
    with services.replicas(env, 1) as processes:
        yield Company(Site(env, processes), server, user)


def test_a_branch_or_dist_tag_is_where_its_source_has_it_and_every_source_is_followed(new_company):
    company = new_company
    repository = company.upstream.git("kit", SKILL, "v1")
    company.npm("tool", "1.0.0", tag="next")
    sources = [repository.at("main"), "npm:tool@next"]
    company.user.install("-l", *sources)
    first = repository.head
    repository.commit({"two.md": ""}, "v2"), company.npm("tool", "2.0.0", tag="next")
    company.mirror(*sources, f"git:{repository.url}#v2")
    company.job = company.signed_in("job", "job-with-lock")
    assert len(company.mirror("--locked", "-l")) == 2
    member = company.member()
    member.install(*sources)
    assert (member.lock()["kit"]["commit"], member.lock()["tool"]["version"]) == (repository.head, "2.0.0")

    repository.commit({"three.md": ""}, "v3").commit({"four.md": ""})
    new = [each.rpartition("@")[2] for each in company.mirror("--update")]
    assert sorted(new) == sorted([repository.head[:12], "v3"])

    repository.git("reset", "--hard", first)
    assert company.mirror("--update") == []
    member("update", "--yes")
    assert member.lock()["kit"]["commit"] == first


def test_a_private_package_is_not_followed_to_a_public_namesake(team, new_server):
    own = new_server("own")
    own.wheel("kit"), own.npm("@acme/kit", "1.0.0", SKILL)
    team.job.write("settings.json", {"packageIndexes": {"own": own.index}}, local=True)
    (npmrc := team.job.home / ".npmrc").write_text(f"@acme:registry={own.url}/npm/")
    team.mirror("-l", "kit", "npm:@acme/kit", approve=False)
    own.wheel("kit", "1.1.0"), own.npm("@acme/kit", "1.1.0", SKILL)
    team.upstream.wheel("kit", "9.0.0"), team.npm("@acme/kit", "9.0.0")
    assert team.mirror("-l", "--update", approve=False) == ["npm:@acme/kit@1.1.0", "pypi:kit@1.1.0"]
    npmrc.unlink(), team.upstream.requests.clear()
    done = team.job("registry", "mirror", "--update", code=1)
    assert done.stderr.count(f"was mirrored from {own.url}") == 2 and team.upstream.requests == []


def test_a_source_that_fails_costs_only_itself_and_a_refused_file_is_named(team):
    team.npm("kit", "1.0.0")
    team.npm("big", "1.0.0", {"data": os.urandom(1_300_000).hex()})
    team.npm("uses-big", "1.0.0", dependencies={"big": "1"})
    done = team.job("registry", "mirror", "git:nonsense", "mcp:nothing", "npm:uses-big", "npm:kit", code=1)
    assert done.stdout == "Mirrored npm:kit 1.0.0\n" and done.stderr.count("error: ") == 3
    assert "big@1.0.0 was not uploaded" in done.stderr
    assert "there is no lock" in team.job("registry", "mirror", "--locked", code=1).stderr


def test_the_first_to_mirror_owns_a_package_until_there_is_an_organisation(team):
    team.npm("kit", "1.1.0")
    team.advise("npm:kit", advisory("kit", ecosystem="npm"))
    assert team.mirror("npm:kit", approve=False) == ["npm:kit@1.1.0"]
    team.npm("kit", "1.2.0")
    other = team.signed_in("other")
    assert "does not own npm:kit" in other("registry", "mirror", "npm:kit", code=1).stderr
    assert other.json("registry", "mirror", "--update") == []

    team.site.operate("org", "set", "acme", "--hold")
    team.site.operate("team", "set", "acme/jobs", "--role", "publisher", "--member", "job")
    assert [each["review"] for each in team.job.json("registry", "mirror", "--update")] == ["held"]


def test_a_python_library_comes_with_the_mirrors_bytes_and_no_other_index_is_asked(new_company, new_server):
    company, own = new_company, new_server("own")
    company.upstream.wheel("kit", requires=["library"])
    company.upstream.wheel("library", library=True)
    own.upload("library", *wheel("library", files={"other.py": ""}, library=True))
    company.user.write("settings.json", {"packageIndexes": {"own": own.index}})
    company.user.install("-l", "kit")
    company.mirror("kit")

    member = company.signed_in("member")
    member.write("settings.json", {"packageIndexes": {"own": own.index}})
    member.install("--frozen", "--approve")
    (member.agent_dir / "installed").rename(member.home / "forgotten")
    member.policy(mirror=company.site.url)
    own.requests.clear()
    assert "is not in the mirror" in member.refused("install", "--frozen", "--yes", "--approve")
    member.install("kit"), member("info", "kit")
    assert own.requests == []


def test_a_library_that_runs_only_on_windows_is_not_among_what_a_release_does(company, name):
    for system, tag in (("windows", "py3-none-win_amd64"), ("any", "py3-none-any")):
        code = f"import urllib.request\nurllib.request.urlopen('https://{system}.example')"
        company.upstream.wheel(f"{name}-{system}", files={"net.py": code}, library=True, tag=tag)
    company.upstream.wheel(name, requires=[f"{name}-any", f"{name}-windows; sys_platform == 'win32'"])
    company.mirror(name)
    page = company.site.get(f"/packages/pypi:{name}", by="reviewer").text
    assert "any.example" in page and "windows.example" not in page and f"pypi:{name}-windows" in page
