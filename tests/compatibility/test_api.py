import json

from tests.compatibility.surface import PINNED, surface


def test_nothing_that_was_released_is_gone_or_has_moved():
    now, broken = surface(), {}
    for name, pinned in json.loads(PINNED.read_text()).items():
        is_ordered = name.startswith("pi_") and name != "pi_host.create_agent_session"
        if name not in now or not (
            now[name][: len(pinned)] == pinned if is_ordered else {*pinned} <= {*now[name]}
        ):
            broken[name] = pinned
    assert broken == {}


def test_what_is_new_has_been_pinned():
    assert surface() == json.loads(PINNED.read_text()), "run tests/compatibility/surface.py"
