"""Scanners add findings, and can do nothing else."""

import subprocess
import sys
import textwrap

import pytest

from pi_common.analysis.behaviour import Suspicion
from pi_host.agent.workspace.scanners.scan import scan
from pi_host.agent.workspace.scanners.values import Scanned, Target
from pi_host.config.places import Places
from pi_host.security import sandbox
from pi_host.security.gate.rulebook import Rulebook
from tests.support.agent import package, write

DECLARING = """
@hookimpl
def pi_scanners():
    return [Scanner(look, "probe")]

def found(reason, **more):
    return {"rule": "r", "severity": "low", "reason": reason, **more}
"""
READING = """
def look(package, ctx):
    text = pathlib.Path(package["folder"], "index.js").read_text()
    reason = f"{package['name']} {package['version']} {package['ecosystem']}"
    return [Finding(rule="owl", severity="high", reason=reason, evidence=text, file="index.js", line=3)]
"""
confined = pytest.mark.skipif(not sandbox.enforcer(), reason="no sandbox here")


def scanner(folder, code, permissions=None):
    return package(folder, DECLARING + textwrap.dedent(code), permissions)


@pytest.fixture
def scanned(pi, monkeypatch):
    """Scans folders, with these packages as the user's."""
    monkeypatch.setenv("HOME", str(pi.home))

    def scanned(packages, *paths, **options):
        write(pi.agent_dir / "settings.json", {"packages": list(map(str, packages))})
        places = Places(pi.cwd, pi.agent_dir)
        targets = [Target(path.name, "1.0", "npm", path) for path in paths]
        return scan(places, Rulebook(places).for_user, targets, **options)

    return scanned


@pytest.fixture
def kit(tmp_path):
    return write(tmp_path / "kit/index.js", "hoot()").parent


@pytest.mark.parametrize("permissions", [None, pytest.param({}, marks=confined)])
def test_a_scanner_reads_each_package_and_its_findings_bear_its_name(pi, scanned, tmp_path, kit, permissions):
    stored = write(pi.agent_dir / "store/v1/trees/abc/index.js", "stored()").parent
    projects = write(pi.cwd / ".pi/kits/own/index.js", "own()").parent
    single = write(tmp_path / "index.js", "single()")
    results = scanned([scanner(tmp_path / "owls", READING, permissions)], kit, stored, projects, single)
    assert [(each.failures, each.scanners) for each in results] == [([], ["probe"])] * 4
    assert [each.suspicions[0].evidence for each in results] == ["hoot()", "stored()", "own()", "single()"]
    assert results[0].suspicions == [
        Suspicion("suspicious", "probe/owl", "high", "owls says: kit 1.0 npm", "hoot()", "index.js", 3)
    ]


@confined
def test_a_confined_scanner_may_read_the_packages_and_nothing_more(pi, scanned, tmp_path, kit):
    others = [
        write(tmp_path / "beside/a", "a"),
        write(pi.cwd / "a", "a"),
        write(pi.agent_dir / "auth.json", {}),
    ]
    key = write(pi.home / ".ssh/id_rsa", "not a key")
    code = f"""
        def look(package):
            own = pathlib.Path(package["folder"], "index.js")
            tries = {{"read": own.read_text, "write": lambda: own.write_text("")}}
            tries |= {{path: pathlib.Path(path).read_text for path in {[*map(str, [*others, key])]}}}
            done = []
            for name, attempt in tries.items():
                try:
                    attempt()
                    done.append(found(name))
                except OSError:
                    pass
            return done
    """
    first, *closed = scanned([scanner(tmp_path / "owls", code, {})], kit, key.parent, pi.agent_dir)
    assert [each.reason for each in first.suspicions] == ["owls says: read"]
    failure = "The scanner probe of owls failed: the package is in a place that confined code may not read"
    assert closed == [Scanned(failures=[failure])] * 2


def test_nothing_runs_but_the_users_scanners_that_policy_allows(pi, scanned, tmp_path, kit):
    def marking(name):
        return f"pathlib.Path({str(tmp_path / 'ran' / name)!r}).touch()\n"

    (tmp_path / "ran").mkdir()
    other = package(tmp_path / "other", marking("other") + "'def pi_scanners(): ...'  # pi_scanners")
    denied = scanner(tmp_path / "denied", marking("denied") + READING)
    allowed = scanner(tmp_path / "allowed", marking("allowed") + READING)
    write(allowed / "extensions/second.py", "import pathlib\n" + marking("second"))
    write(pi.agent_dir / "policy.json", {"deny": ["denied"]})
    write(
        pi.cwd / ".pi/settings.json", {"packages": [str(scanner(pi.cwd / "p", marking("project") + READING))]}
    )
    scanner(pi.cwd / ".pi", marking("project's loose") + READING)
    scanner(pi.agent_dir, marking("loose") + READING)
    pi("trust", "--yes")
    [result] = scanned([other, denied, allowed], kit)
    assert sorted(each.name for each in (tmp_path / "ran").iterdir()) == ["allowed", "loose"]
    assert [each.reason.split()[0] for each in result.suspicions] == ["allowed", "main.py"]


def test_a_scanner_that_fails_is_named_and_costs_no_other_finding(scanned, tmp_path):
    code = """
        def look(package, ctx):
            match package["name"]:
                case "raises": raise ValueError("no \\x1b[2J luck")
                case "exits": os._exit(3)
                case "text": return "all is well"
                case "object": return [object()]
                case "mixed": return [1, found("x", severity="dire"), found("x", file="../a"), found("kept")]
            return [found("kept")]
    """
    names = ["raises", "exits", "text", "object", "mixed", "plain"]
    kits = [write(tmp_path / name / "index.js", "hoot()").parent for name in names]
    packages = [
        scanner(tmp_path / "a-broken", "import no_such_module"),
        scanner(tmp_path / "b-odd", code),
        scanner(tmp_path / "c-sound", READING),
    ]
    results = scanned(packages, *kits)
    words = [
        "no \\x1b[2J luck",
        "exit code 3",
        "not a list",
        "probe of b-odd failed",
        "3 of its findings",
        "did not",
    ]
    for result, word in zip(results, words, strict=True):
        assert "The scanners of a-broken did not load" in result.failures[0] and word in result.failures[-1]
        assert result.suspicions[-1].rule == "probe/owl"
    assert [len(each.suspicions) for each in results] == [1, 1, 1, 1, 2, 2]


@pytest.mark.long
def test_a_scanner_that_hangs_is_stopped_and_then_given_up(scanned, tmp_path):
    code = """
        def look(package, ctx):
            while package["name"] == "hangs":
                ctx.ui.notify("still here")
                time.sleep(0.1)
            return [found("kept")]
    """
    hangs, plain = (write(tmp_path / name / "index.js", "").parent for name in ("hangs", "plain"))
    results = scanned([scanner(tmp_path / "slow", code)], plain, hangs, hangs, plain, seconds=3)
    assert len(results[0].suspicions) == 1 and "no answer within 3 seconds" in results[1].failures[0]
    assert "it was not asked" in results[3].failures[0]


def test_a_scanners_text_is_bounded_and_printable_and_what_it_prints_is_dropped(
    scanned, tmp_path, kit, capfd
):
    code = """
        def look(package):
            print("noise")
            text = "\\x1b]0;title\\x07\\u202e\\n" + "x" * 9000
            grave = found(text, rule=text, evidence=text, file=text, severity="critical")
            return [found(str(number)) for number in range(500)] + [grave]
    """
    [result] = scanned([scanner(tmp_path / "loud", code)], kit)
    assert len(result.suspicions) == 200 and "of its 501 findings" in result.failures[0]
    grave = result.suspicions[0]
    assert grave.severity == "critical"
    assert all(text.isprintable() and len(text) < 1100 for text in grave[:6])
    assert "noise" not in capfd.readouterr().out


def test_with_no_scanner_nothing_that_runs_or_parses_code_is_imported(pi, tmp_path):
    write(pi.agent_dir / "settings.json", {"packages": [str(package(tmp_path / "other", ""))]})
    code = """if True:
        import sys
        from pi_host.agent.workspace.scanners.scan import *
        from pi_host.security.gate.rulebook import Rulebook
        places = Places.find()
        assert scan(places, Rulebook(places).for_user, [Target("a", None, None, places.cwd)]) == [Scanned()]
        print(*sys.modules)
    """
    modules = subprocess.check_output([sys.executable, "-c", code], env=pi.env, cwd=pi.cwd, text=True)
    assert "workers" not in modules and "tree_sitter" not in modules
