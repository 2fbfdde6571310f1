import pytest

from pi_common.manifest import parse_toml, read_manifest
from pi_sdk import PiError


def manifest(tmp_path, text):
    (tmp_path / "pi.toml").write_text(text, newline="")
    return read_manifest(tmp_path)


def test_no_table_is_full_access_and_an_empty_one_is_none(tmp_path):
    assert read_manifest(tmp_path).permissions is None
    assert manifest(tmp_path, "[permissions]").permissions.words() == []


def test_a_bom_and_crlf_change_nothing(tmp_path):
    text = 'packages = ["a"]\n\n[permissions]\nnetwork = ["b", "a"]\n'
    assert manifest(tmp_path, "\ufeff" + text.replace("\n", "\r\n")) == manifest(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[permission]", "Did you mean `permissions`"),
        ("[permissions]\nNetwork = []", "Did you mean `network`"),
        ('[permissions]\nprocess = "no"', "true or false"),
        ('[permissions]\nagent = ["all"]', "unknown name `all`"),
        ('packages = "a"', "list of strings"),
        ("api = 2\nnew = 1", "Upgrade pi-host"),
        ("\napi =", "line 2|end of document"),
        ("a = " + "[" * 5000, "nested"),
        ("\n" + "a." * 64 + "a = 1", "2: .* limit of 64 parts"),
        ("[a" + ' . \'a\'."\\"."' * 32 + "]", "limit of 64 parts"),
        ("".join(f"k{n}{'.a' * 60} = 1\n" for n in range(900)), "limit of 50,000 dots"),
        ("x = '''\n''''\ny = {a = '#', " + "a." * 64 + "a = 1}", "3: .* limit of 64 parts"),
        ("#" * (1 << 20) + "\n", "limit of 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_manifest_that_is_not_understood_is_an_error_naming_the_file(tmp_path, text, reason):
    with pytest.raises(PiError, match=f"(?s)pi.toml.*({reason})"):
        manifest(tmp_path, text)


def test_many_dots_are_not_a_long_name(tmp_path):
    words = "." * 500 + " It ends. " * 500
    assert manifest(tmp_path, f"requires = {[f'a{n}==1.0.0' for n in range(500)]}  # {words}").requires


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_dots_in_a_string_are_text(quote):
    words = "Yes. " * 60_000
    assert parse_toml(f"a = {quote}{words}{quote}  # {words}", "a.toml") == {"a": words}
