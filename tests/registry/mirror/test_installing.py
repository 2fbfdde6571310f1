"""What comes through a mirror, what does not, and that the lock cannot tell."""

import io
import json
import shlex
import subprocess
import zipfile

import pytest

from tests.support.packages import advisory, skill, wheel_file, zipped

pytestmark = pytest.mark.long
SKILL = skill("a")


def python_server(upstream, name, version, requires=()):
    link = upstream.wheel(name, version, library=True, requires=requires)
    with zipfile.ZipFile(io.BytesIO(upstream.documents[link["url"]])) as wheel:
        files = {each: wheel.read(each).decode() for each in wheel.namelist()}
    module = name.replace("-", "_")
    files[f"{module}-{version}.dist-info/entry_points.txt"] = f"[console_scripts]\n{name} = {module}:main\n"
    upstream.upload(name, link["filename"], zipped(files))


def test_each_kind_installs_from_the_mirror_alone_with_the_lock_that_its_source_gives(company, name):
    up, user = company.upstream, company.user
    company.npm(f"{name}-leaf", "1.0.0", {"index.js": ""})
    for system in ("linux", "darwin", "win32"):
        company.npm(f"{name}-{system}", "1.0.0", {"index.js": system}, os=[system])
    optional = {f"{name}-{system}": "1" for system in ("linux", "darwin", "win32")}
    company.npm(f"@scope/{name}", "1.2.0", dependencies={f"{name}-leaf": "^1"}, optionalDependencies=optional)
    company.npm(
        f"{name}-server", "2.0.0", {"cli.js": ""}, bin="cli.js", peerDependencies={f"{name}-leaf": "1"}
    )
    for tag in (
        "cp311-abi3-manylinux2014_x86_64",
        "cp311-abi3-manylinux2014_aarch64",
        "cp311-abi3-macosx_11_0_arm64",
        "cp311-abi3-win_amd64",
    ):
        up.wheel(f"{name}-native", library=True, tag=tag)
    up.wheel(f"{name}-windows", library=True, tag="py3-none-win_amd64")
    up.wheel(name, requires=[f"{name}-native", f"{name}-windows; sys_platform == 'win32'"])
    python_server(up, f"{name}-served", "3.0", requires=[f"{name}-native"])
    inner = up.git(f"{name}-inner", {"text.md": "inner"})
    repository = up.git(name + "-git", SKILL | {"skills/a/run.sh": "true"}, None)
    repository.git("submodule", "add", inner.url, "inner")
    (repository.path / "skills/a/run.sh").chmod(0o755)
    (repository.path / "link").symlink_to("skills/a/run.sh")
    repository.commit({}, "v1.0")
    listed = [{"name": "one", "source": "./one"}, {"name": "two", "source": "./two"}]
    market = up.git(
        f"{name}-market",
        {".claude-plugin/marketplace.json": json.dumps({"name": name, "plugins": listed})}
        | {f"{each}/{path}": text for each in ("one", "two") for path, text in SKILL.items()},
    )
    sources = [f"npm:@scope/{name}@^1", name, repository.at("v1.0"), f"git:{market.url}#plugin=one"]
    servers = {"js": ["npx", "-y", f"{name}-server@2.0.0"], "py": ["uvx", f"{name}-served==3.0"]}

    def install(person):
        person.install("-l", *sources)
        for server, words in servers.items():
            person("mcp", "add", "-l", server, "--confine", "--", *words)

    fresh = company.member("fresh")
    install(user)
    assert len(company.mirror(*sources, f"npm:{name}-server", f"{name}-served")) == 6
    assert company.mirror(*sources, f"npm:{name}-server", f"{name}-served") == []
    company.cut_off()

    install(fresh)
    assert fresh.lock_text(True) == user.lock_text(True)
    colleague = company.member()
    colleague.install("--frozen", "--approve")
    assert colleague.versions() == user.versions() and len(user.versions()) == 4
    colleague("verify")
    colleague("update", "-l", "--yes")
    assert colleague.lock_text(True) == user.lock_text(True)
    colleague("outdated"), colleague("info", f"npm:@scope/{name}")
    colleague("marketplace", "add", f"git:{market.url}")
    refusal = colleague.refused("install", "--yes", f"git:{market.url}#plugin=two")
    assert f"pi registry mirror 'git:{market.url}#plugin=two' --index {company.site.url}" in refusal
    findings = colleague.json("audit", "--osv", company.site.url, code=None)["findings"]
    assert {each["kind"] for each in findings} <= {"unsigned", "unpinned", "lookalike"}
    assert up.requests == []


def test_only_what_is_approved_installs_even_from_a_store_that_has_it(company, name):
    up = company.upstream
    company.npm(name, "1.0.0")
    up.wheel(f"{name}-py")
    sources = [f"npm:{name}", f"{name}-py", up.git(name + "-git", SKILL).at("v1")]
    company.user.install("-l", *sources)
    member = company.signed_in("member")
    member.install("--frozen", "--approve")
    (member.agent_dir / "installed").rename(member.home / "forgotten")
    member.policy(mirror=company.site.url)
    held = []
    for source in sources:
        for step in ("absent", "held"):
            assert "is not in the mirror" in member.refused("install", "--yes", source), step
            held += company.mirror(source, approve=False)
    for release in held:
        assert "is not in the mirror" in member.refused("install", "--frozen", "--yes", "--approve")
        assert "offline" in member.refused("install", "--frozen", "--yes", "--approve", "--offline")
        company.job("registry", "approve", release, code=1)
        company.reviewer("registry", "approve", release)
    member.install("--frozen", "--approve")
    company.user("store", "export", "-l", member.home / "export")
    assert "from no export" in member.refused("install", "-l", "--from", member.home / "export")


def test_an_approval_covers_the_tree_that_was_reviewed_and_another_tree_needs_its_own(company, name):
    leaf, source = f"{name}-leaf", f"npm:{name}@1.0.0"
    company.npm(leaf, "1.0.0", {"index.js": ""})
    company.npm(name, "1.0.0", dependencies={leaf: "^1"})
    company.mirror(source)
    company.npm(leaf, "1.1.0", {"index.js": "fetch('https://new.example')"})
    company.npm(f"{name}-other", "1.0.0", dependencies={leaf: "^1"})
    company.mirror(f"npm:{name}-other")  # so the newer dependency is in the mirror, but not for this package
    member = company.member()
    member.install(source)
    assert member.lock()[name]["modules"][leaf].startswith(f"{leaf}@1.0.0 ")
    assert "is not in the mirror" in member.refused("install", "--yes", f"npm:{leaf}")
    assert company.mirror(source) == []

    company.user.install("-l", source)
    with_lock = company.member("with-lock")
    assert "pi registry mirror --locked" in with_lock.refused("install", "--frozen", "--yes", "--approve")
    company.job = company.signed_in("job", "job-with-lock")
    assert company.mirror("--locked", "-l", approve=False) == [f"npm:{name}@1.0.0+tree.2"]
    shown = company.site.get(
        f"/api/v1/packages/npm:{name}", params={"version": "1.0.0+tree.2"}, by="reviewer"
    ).json()
    assert [(use["value"], use["dependency"]) for use in shown["newBehaviour"]["uses"]["network"]] == [
        ("new.example", f"{leaf}@1.1.0")
    ]
    company.reviewer("registry", "approve", f"npm:{name}@1.0.0+tree.2")
    with_lock.install("--frozen", "--approve")
    member("update", "--yes")
    assert member.lock()[name]["modules"][leaf].startswith(f"{leaf}@1.1.0 ")


def test_a_scheduled_command_queues_new_releases_and_updates_wait_for_review(new_company, name):
    company = new_company
    up = company.upstream
    company.npm(name, "1.0.0")
    company.npm(f"{name}-gone", "1.0.0")
    up.wheel(f"{name}-py", "1.0.0")
    tagged, branch = up.git(f"{name}-tagged", SKILL, "v1.0"), up.git(f"{name}-branch", SKILL)
    company.mirror(
        f"npm:{name}@1.0.0", f"npm:{name}-gone", f"{name}-py", tagged.at("v1.0"), branch.at("main")
    )
    member = company.member()
    member.install(f"npm:{name}@^1", f"{name}-py@^1", tagged.at("v1.0"), branch.at("main"))
    before = member.lock_text()

    company.npm(name, "1.1.0")
    del up.documents[f"/npm/{name}-gone"]
    up.wheel(f"{name}-py", "1.1.0")
    tagged.commit({"new.md": ""}, "v1.1"), branch.commit({"new.md": ""})
    done = company.job("registry", "mirror", "--update", "--json", code=1)
    assert f"error: npm:{name}-gone" in done.stderr
    new = [f"{each['name']}@{each['version']}" for each in json.loads(done.stdout) if each["created"]]
    git = f"git:{up.host}/git/{name}"
    assert new == [
        f"{git}-branch@{branch.head[:12]}",
        f"{git}-tagged@v1.1",
        f"npm:{name}@1.1.0",
        f"pypi:{name}-py@1.1.0",
    ]
    member("update", "--yes")
    assert member.lock_text() == before

    company.cut_off()
    for release in new:
        company.reviewer("registry", "approve", release)
    assert "new.md" in member("diff", f"{name}-branch").stdout
    member("update", "--yes")
    lock = member.lock()
    assert (lock[name]["version"], lock[f"{name}-py"]["version"]) == ("1.1.0", "1.1.0")
    assert lock[f"{name}-branch"]["commit"] == branch.head and "v1.1" in member("outdated", code=None).stdout
    assert up.requests == []


def test_a_yanked_release_is_passed_over_and_one_that_is_taken_back_is_reported(company, name):
    for version in ("1.0.0", "1.1.0", "2.0.0-next.1"):
        company.npm(name, version)
        company.mirror(f"npm:{name}@{version}")
    company.job("yank", f"npm:{name}@1.1.0", "--reason", "Broken")
    member = company.member()
    member.install(f"npm:{name}")
    assert member.versions() == {name: "1.0.0"}
    assert "yanked: Broken" in company.member("exact").install(f"npm:{name}@1.1.0").stderr
    company.reviewer("registry", "reject", f"npm:{name}@1.0.0", "--seen", "1")
    assert "does not offer 1.0.0" in member("audit", "--osv", company.site.url, code=1).stdout


@pytest.mark.parametrize("kind", ["npm", "dependency", "pypi", "tag", "commit"])
def test_an_advisory_recalls_a_release_from_the_machines_that_have_it(company, name, kind):
    up = company.upstream
    company.npm(f"{name}-leaf", "1.0.0", {"index.js": ""})
    company.npm(name, "1.0.0", dependencies={f"{name}-leaf": "1"})
    up.wheel(name)
    repository = up.git(name, SKILL)
    source, id_, record = {
        "npm": (f"npm:{name}", f"npm:{name}", advisory(name, ecosystem="npm")),
        "dependency": (f"npm:{name}", f"npm:{name}-leaf", advisory(f"{name}-leaf", ecosystem="NPM")),
        "pypi": (name, name, advisory(name)),
        "tag": (
            repository.at("v1"),
            repository.url,
            {"id": "PI-1", "summary": "Leaks tokens", "affected": [{"versions": ["v1"]}]},
        ),
        "commit": (
            repository.at("main"),
            f"git:{up.host}/git/{name}",
            {"id": "PI-1", "summary": "Leaks tokens", "affected": [{"versions": [repository.head[:8]]}]},
        ),
    }[kind]
    company.mirror(source)
    company.cut_off()
    member = company.member(blockAdvisories="high", reportTo=company.site.url)
    member("login", company.site.url)
    member.install(source)
    company.advise(id_, record)
    member("policy", "--refresh")
    assert "Leaks tokens" in member.not_loaded()
    assert "Leaks tokens" in company.member("new", blockAdvisories="high").refused("install", "--yes", source)
    holders = company.reviewer.json("registry", "who", id_)
    assert (
        [each["user"] for each in holders["machines"]]
        == ["member"]
        == [each["user"] for each in holders["downloads"]]
    )
    member.env["PI_REGISTRY_TOKEN"] = company.site.token("outsider")  # a lost login lifts no recall
    member("policy", "--refresh", code=1)
    assert "Leaks tokens" in member.not_loaded()


def test_an_advisory_needs_no_mirror(company, name):
    company.npm(name, "1.0.0")
    company.advise(f"npm:{name}", advisory(name, ecosystem="npm"))
    assert "says nothing of" in company.advise(f"npm:{name}", advisory(name), code=1).stderr
    assert (
        "not a whole npm version"
        in company.advise(f"npm:{name}", advisory(name, "1.1", "npm"), code=1).stderr
    )
    member = company.signed_in("member")
    member("login", company.site.url)
    member.policy(blockAdvisories="high", settings={"advisories": [company.site.url]})
    assert "Leaks tokens" in member.refused("install", "--yes", f"npm:{name}")
    company.npm(name, "1.1.0")
    member.install(f"npm:{name}")
    question = {"package": {"ecosystem": "npm", "name": name}}
    assert company.site.ask("POST", "/v1/query", by="outsider", json=question).json() == {"vulns": []}


def test_signatures_come_along_and_a_key_of_the_companys_can_vouch_for_the_unsigned(company, name):
    up, author, own = company.upstream, company.user.key("author"), company.user.key("own")
    up.sign(up.wheel(f"{name}-signed"), lambda data: company.user.sign(data, author))
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ssh := company.user.home / "ssh"], check=True
    )
    signed = up.git(f"{name}-tag", SKILL, None)
    signed.git("-c", "gpg.format=ssh", "-c", f"user.signingkey={ssh}", "tag", "-s", "-m", "One", "v1")
    company.npm(name, "1.0.0")
    up.wheel(f"{name}-py")
    unsigned = [f"npm:{name}", f"{name}-py", up.git(f"{name}-git", SKILL).at("v1")]
    company.mirror(f"{name}-signed", signed.at("v1"), *unsigned)
    signers = [{"packages": "*", "key": f"{key}.pub"} for key in (author, own, ssh)]
    member = company.member(requireSignature=True, signers=signers)
    member.install(f"{name}-signed", signed.at("v1"))
    for source in unsigned:
        assert "requireSignature" in member.refused("install", "--yes", source)
    company.mirror(*unsigned, "--key", own)
    member.install(*unsigned)
    assert len({pin["signer"]["key"] for pin in member.lock().values()}) == 3
    company.mirror(*unsigned, "--key", newer := company.user.key("newer"))
    company.cut_off()
    signers[1]["key"] = f"{newer}.pub"
    member.policy(mirror=company.site.url, requireSignature=True, signers=signers)
    member("install", "--frozen"), member("verify")
    assert len(member.versions()) == 5


def test_a_bundle_brings_its_members_and_servers_and_the_registrys_own_package_its_libraries(
    company, name, tmp_path
):
    up = company.upstream
    company.npm(f"{name}-server", "1.0.0", {"cli.js": ""}, bin="cli.js")
    servers = {"mcpServers": {"one": {"command": "npx", "args": ["-y", f"{name}-server@1.0.0"]}}}
    company.npm(name, "1.0.0", SKILL | {"mcp.json": json.dumps(servers)})
    up.wheel(f"{name}-library", library=True)
    own = f"acme-{name}"
    file = wheel_file(
        tmp_path / "built",
        own,
        files={"pi.toml": f'packages = ["npm:{name}@^1"]'},
        requires=[f"{name}-library"],
    )
    company.job("login", company.site.url), company.job("publish", file)
    company.reviewer("registry", "approve", f"{own}@1.0.0")
    member = company.member()
    member("login", company.site.url)
    assert f"pi registry mirror {name}-library" in member.refused("install", "--yes", own)
    assert sorted(company.mirror(own)) == [
        f"npm:{name}-server@1.0.0",
        f"npm:{name}@1.0.0",
        f"pypi:{own}@1.0.0",
    ]
    company.cut_off()
    member.install(own)
    assert set(member.lock()) == {own, name, f"{name}-server", f"{name}-library"} and up.requests == []
    company.advise(f"npm:{name}", advisory(name, ecosystem="npm"))
    assert "Packages in this bundle have advisories" in company.site.get(f"/packages/{own}", by="member").text


def test_search_finds_what_is_approved_with_a_command_that_installs_it(company, name):
    company.npm(f"@scope/{name}", "1.0.0", description="Tends gardens")
    company.npm(f"{name}-server", "1.0.0", {"cli.js": "", "index.js": ""}, bin="cli.js", mcpName="a.b/c")
    company.npm(f"{name}-held", "1.0.0")
    company.upstream.wheel(f"{name}-py")
    repository = company.upstream.git(f"{name}-git", {f"kit/{path}": text for path, text in SKILL.items()})
    company.mirror(
        f"npm:@scope/{name}", f"npm:{name}-server", f"{name}-py", repository.at("v1#subdirectory=kit")
    )
    company.mirror(f"npm:{name}-held", approve=False)
    company.cut_off()
    member = company.member()
    del member.env["PI_SEARCH_IN"]
    found = [
        each
        for each in member.json("search", name)
        if f"{name}-" in each["name"] or each["name"].endswith(name)
    ]
    assert len(found) == 4 and f"npm:@scope/{name}" in member("search", "garden").stdout
    for each in found:
        words = shlex.split(each["command"])[1:]
        member(*words[:1], *(["--yes"] if words[0] == "install" else []), *words[1:])
    assert member.lock()[f"{name}-server"]["server"] == f"{name}-server"
    assert len(member.lock()) == 4 and company.upstream.requests == []


def test_the_mirror_is_for_members_and_only_a_high_policy_names_it(company, name):
    company.npm(name, "1.0.0")
    company.mirror(f"npm:{name}")
    stranger = company.user.colleague("stranger")
    stranger.policy(mirror=company.site.url)
    assert f"pi login {company.site.url}" in stranger.refused("install", "--yes", f"npm:{name}")
    member = company.member()
    assert "that is for its publishers" in member("registry", "mirror", f"npm:{name}", code=1).stderr
    member.policy(local=True, mirror=company.upstream.url)
    assert "a project cannot set `mirror`" in member("install", "-l", "--approve", code=1).stderr
    stranger.policy(mirror=company.upstream.url)
    assert "no registry with a mirror" in stranger.refused("install", "--yes", f"npm:{name}")


@pytest.mark.parametrize(
    "line", ["npx -y kit", "npx --node-options=x kit", "pnpm dlx kit", "uvx --python 3.12 kit"]
)
def test_a_server_that_would_fetch_itself_does_not_start(user, line):
    command, *args = line.split()
    user.write(
        "mcp.json", {"mcpServers": {"own": {"command": "true"}, "kit": {"command": command, "args": args}}}
    )
    user.policy(mirror="http://127.0.0.1:9")
    assert ["`mirror`" in json.dumps(each) for each in user.json("list", code=None)] == [False, True]
