import dataclasses

import pytest

from pi_sdk.records import record


def made_with(decorator):
    @decorator
    class Key:
        name: str
        secret: str = dataclasses.field(default="", repr=False)
        note: str = dataclasses.field(default="", compare=False)

    return Key


@pytest.mark.parametrize("decorator", [record, dataclasses.dataclass(frozen=True)])
def test_a_record_behaves_as_a_frozen_dataclass_does(decorator):
    kind = made_with(decorator)
    key = kind("a", "hidden", note="n")
    assert repr(key) == "made_with.<locals>.Key(name='a', note='n')"
    assert {key, kind("a", "hidden")} == {key}
    assert key not in (kind("a"), made_with(decorator)("a", "hidden"), ("a", "hidden"))
    assert dataclasses.replace(key, name="b") == kind("b", "hidden")
    with pytest.raises(dataclasses.FrozenInstanceError):
        key.name = "b"

    @dataclasses.dataclass(frozen=True)
    class Longer(kind):
        more: int = 0

    assert Longer("a", more=1) != Longer("a", more=2)
