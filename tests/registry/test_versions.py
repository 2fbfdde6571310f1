import pytest

from pi_registry.packages import versions

COMMIT = "ee6c3aa" + "0" * 33
IN_ORDER = [COMMIT, "0.9", "1.0.0", "1.2.0-next.9", "1.2.0-next.10", "1.2.0", "1.10.0rc1", "2.0.0-0", "2.0.0"]


def test_versions_of_any_kind_have_one_order():
    assert sorted(IN_ORDER[::2] + IN_ORDER[1::2], key=versions.sort_key) == IN_ORDER
    assert versions.latest({"1.0.0": None, "1.2.0-next.9": None, "2.0.0": "yanked"}) == "1.0.0"


@pytest.mark.parametrize(
    ("want", "expected"),
    [
        ("^1", IN_ORDER[2:7]),
        ("1", IN_ORDER[2:7]),
        ("1.2.0", ["1.2.0"]),
        ("1.2.0-next.9", ["1.2.0-next.9"]),
        (">=1.2.0-next.10 <1.3.0", ["1.2.0-next.10", "1.2.0"]),
        ("1.0.x || >1.99.0", ["1.0.0", "2.0.0-0", "2.0.0"]),
        ("ee6c3aa", [COMMIT]),
    ],
)
def test_a_range_takes_in_versions_of_any_kind(want, expected):
    assert versions.is_range(want)
    assert [each for each in IN_ORDER if versions.is_within(each, want)] == expected


@pytest.mark.parametrize("want", ["banana", "^one", ">=", "1.2.3 - x y", "\0"])
def test_other_text_is_no_range(want):
    assert not versions.is_range(want) and not versions.is_within("1.2.3", want)
