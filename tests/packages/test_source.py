from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pi_host.packages.sources.parsing import parse_source
from pi_host.web.urls import redact
from pi_sdk import PiError


@pytest.mark.parametrize(
    ("text", "id_", "want"),
    [
        ("Acme_Lint@^1.2", "pypi:acme-lint", "^1.2"),
        (" pypi:lint >=1,<2 ", "pypi:lint", ">=1,<2"),
        ("npm:@acme/kit@~1", "npm:@acme/kit", "~1"),
        ("git:example.com/acme/kit@feature/x", "git:example.com/acme/kit", "feature/x"),
        ("https://Example.com/acme/kit.git", "git:example.com/acme/kit", ""),
        ("git:git@example.com:acme/kit@v1", "git:example.com/acme/kit", "v1"),
        ("ssh://git@example.com/acme/kit@v1", "git:example.com/acme/kit", "v1"),
        ("git+https://me:pw@example.com/acme/kit#v1", "git:example.com/acme/kit", "v1"),
        ("./a/../kit/", "path:kit", ""),
        ("dist/acme_lint-1.0-py3-none-any.whl", "pypi:acme-lint", ""),
    ],
)
def test_every_spelling_of_a_source_has_one_id(text, id_, want):
    source = parse_source(text, Path("/base"))
    assert (source.id, source.want) == (id_, want)


@pytest.mark.parametrize(
    "text",
    [
        *("", "--index=x", "npm:-x", "pypi:-x", "git:--upload-pack=x", "git:example.com/a/b@--upload-pack=x"),
        *("git:ssh://-oProxyCommand=x/a/b", "git:git@example.com:-a/b", "git:ext::sh -c x", "lint\n--pre"),
        *(
            "git:example.com/../b",
            "git:example.com/a/b#subdirectory=../x",
            "lint @ https://example.com/x.whl",
        ),
        "ssh://-oProxyCommand=x@example.com/a/b",
    ],
)
def test_a_source_or_ref_that_could_be_an_option_is_refused(text):
    with pytest.raises(PiError, match="not a valid package source"):
        parse_source(text, Path("/base"))


@pytest.mark.parametrize(
    "url",
    ["https://me:secret@h/x", "https://secret@h/x", "https://me:se@cret@h/x", "https://h/x?token=secret"],
)
def test_credentials_are_taken_out_of_a_url(url):
    assert redact(f"could not fetch {url} today") == "could not fetch https://h/x today"


@pytest.mark.parametrize("name", ["github", "npm", "pypi", "git", "file"])
def test_a_prefix_without_its_colon_is_a_name(name, tmp_path):
    assert parse_source(name, tmp_path).id == f"pypi:{name}"


STARTS = ["", "git:", "npm:", "pypi:", "github:", "file://", "git:file:///", "https://", "ssh://", "./", "~"]
PIECES = [*"@/:#[]%.-^~ \\é", "h.io", "a", "..", "1.2", ">=", "%00", ".whl", "#subdirectory=", "x" * 300]


@settings(max_examples=500)
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=8))
def test_any_text_is_refused_or_is_a_source_that_reads_back_the_same(start, pieces):
    try:
        source = parse_source(start + "".join(pieces), Path("/base"))
    except PiError:
        return
    again = parse_source(source.spec, Path("/base"))
    assert (again.id, again.want, again.origin) == (source.id, source.want, source.origin)
    assert not source.location.startswith("-")
