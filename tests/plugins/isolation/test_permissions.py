"""Each permission, denied without the grant and allowed with it, under each mechanism."""

import json
import socket
import subprocess

from tests.support.agent import write

FULL = {"filesystem": ["workspace", "~"], "process": True}


async def test_files_are_out_of_reach_until_granted(probe, mechanism, pi, tmp_path):
    note, other = write(pi.cwd / "note.txt", "mine"), write(tmp_path / "elsewhere/other.txt", "theirs")
    read, change = f"Path('{note}').read_text()", f"Path('{note}').write_text('changed')"

    run = await probe()
    failed, text = await run(read)
    assert failed and 'filesystem = ["workspace:read"]' in text
    assert await run("(ctx.data_dir / 'own').write_text('ok')") == (False, "2")

    run = await probe(filesystem=["workspace:read"])
    assert await run(read) == (False, "mine")
    for attempt in (change, f"os.remove('{note}')", f"os.truncate('{note}', 0)", f"os.chmod('{note}', 0)"):
        assert (await run(attempt))[0]
    assert note.read_text() == "mine"

    run = await probe(filesystem=["workspace"])
    assert await run(change) == (False, "7")
    assert await run("Path('new.txt').write_text('x')") == (False, "1")
    assert (await run(f"Path('{other}').read_text()"))[0]

    run = await probe(filesystem=[f"{other.parent}:read"])
    assert await run(f"Path('{other}').read_text()") == (False, "theirs")


async def test_no_grant_reaches_keys_the_agents_files_or_git_hooks(probe, mechanism, pi, tmp_path):
    subprocess.run(["git", "init", "-q", pi.cwd], check=True)
    kept = [pi.home / ".ssh/id", pi.agent_dir / "auth.json", pi.agent_dir / "policy.json", pi.cwd / ".pi/x"]
    kept = [write(path, "{}") for path in (*kept, pi.cwd / ".git/hooks/pre-commit")]
    write(pi.home / "plain.txt", "plain")
    (pi.cwd / "planted").symlink_to(kept[0])
    run = await probe(**FULL)
    assert await run(f"Path('{pi.home}/plain.txt').read_text()") == (False, "plain")
    for path in (*kept, pi.cwd / "planted"):
        for attempt in (
            "Path({}).read_text()",
            "Path({}).write_text('x')",
            "os.link({}, 'l') or open('l').read()",
        ):
            assert (await run(attempt.format(repr(str(path.resolve() if "link" in attempt else path)))))[0]
    assert (await run(f"os.symlink('{kept[1]}', 'made') or open('made').read()"))[0]
    for attempt in ("os.rename('.pi', 'aside')", "os.rename('.git', 'aside')", "open('.git/config', 'a')"):
        assert (await run(attempt))[0]
    assert (await run(f"open('{tmp_path}/probe/pi.toml', 'a')"))[0]
    assert {path.read_text() for path in kept} == {"{}"}


async def test_a_package_cannot_make_the_projects_own_folder(probe, mechanism, pi):
    run = await probe(filesystem=["workspace"])
    assert (await run("os.makedirs('.pi/extensions')"))[0]
    assert not (pi.cwd / ".pi/extensions").exists()


async def test_the_network_is_only_the_named_hosts_through_the_proxy(probe, mechanism, site, model):
    fetch, direct = (
        f"get('http://{site.host}/')",
        f"__import__('socket').create_connection({site.server_address})",
    )
    run = await probe()
    failed, text = await run(fetch)
    assert failed and f'network = ["{site.host}"]' in text
    assert (await run(direct))[0]
    for hosts in (["*"], ["127.0.0.1:1"]):
        assert (await (await probe(network=hosts))(fetch))[0]
    assert site.visits == 0

    run = await probe(network=[site.host])
    assert await run(fetch) == (False, "a page")
    assert (await run(direct))[0]
    assert site.visits == 1


async def test_a_unix_socket_in_a_granted_folder_is_out_of_reach(probe, mechanism, pi, monkeypatch):
    monkeypatch.chdir(pi.cwd)
    with socket.create_server("test.sock", family=socket.AF_UNIX):
        run = await probe(**FULL)
        failed, text = await run("__import__('socket').socket(1).connect('test.sock')")
    assert failed and "PermissionError" in text


async def test_other_programs_run_only_if_granted_and_are_confined_too(probe, mechanism, pi):
    echo = "subprocess.check_output(['sh', '-c', 'echo hi'], text=True)"
    run = await probe()
    failed, text = await run(echo)
    assert failed and "process = true" in text
    assert (await run("os.fork()"))[0] and (await run("os.execv('/bin/sh', ['sh'])"))[0]

    run = await probe(process=True)
    assert await run(echo) == (False, "hi\n")
    assert (await run(f"subprocess.check_output(['cat', '{write(pi.cwd / 'note.txt', 'x')}'])"))[0]


async def test_the_environment_holds_only_the_named_secrets(probe, mechanism, pi, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", "forge-secret")
    monkeypatch.setenv("OTHER_TOKEN", "other-secret")
    write(
        pi.agent_dir / "auth.json", {name: {"type": "api_key", "key": "saved"} for name in ("forge", "other")}
    )
    everywhere = (
        "dict(os.environ), [p.read_bytes() for p in Path('/proc').glob('[0-9]*/environ') if os.access(p, 4)]"
    )
    run = await probe(options={"settings": {"private": "setting-secret"}})
    assert "-secret" not in (await run(f"{everywhere}, ctx.settings"))[1]
    assert 'credentials = ["forge"]' in (await run("ctx.credential('forge')"))[1]

    run = await probe(credentials=["forge"])
    assert await run("[v for k, v in os.environ.items() if 'TOKEN' in k]") == (False, "['forge-secret']")
    assert await run("ctx.credential('forge')") == (False, "saved")
    assert (await run("ctx.credential('other')"))[0]


async def test_a_denial_reaches_the_user_and_the_audit_log_once(probe, pi, capsys):
    run = await probe()
    for _ in range(2):
        await run("os.system('true')")
    assert capsys.readouterr().err.count("probe wanted to run true") == 1
    [log] = pi.agent_dir.glob("*.jsonl")
    [denial] = [entry for entry in map(json.loads, log.read_text().splitlines()) if "wanted" in entry]
    assert (denial["package"], denial["permission"], denial["wanted"]) == ("probe", "process", "true")
