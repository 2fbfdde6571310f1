import json

from tests.compatibility.surface import PINNED, shown, surface


def test_nothing_that_was_released_is_gone_or_has_moved():
    now, broken = surface(), {}
    for name, pinned in json.loads(PINNED.read_text()).items():
        is_ordered = name.startswith("pi_") and name != "pi_host.create_agent_session"
        if name not in now or not (
            now[name][: len(pinned)] == pinned if is_ordered else {*pinned} <= {*now[name]}
        ):
            broken[name] = pinned
    assert broken == {}


def test_what_the_manual_shows_has_been_pinned():
    pinned = json.loads(PINNED.read_text())
    new = [name for name, details in shown().items() if name not in pinned or {*details} - {*pinned[name]}]
    assert new == [], "run tests/compatibility/surface.py"
