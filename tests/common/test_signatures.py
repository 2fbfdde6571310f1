import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pi_common.signatures import BadSignature, Signer, Unverifiable, attestation_bundles, verify_bundle
from pi_host.security.signatures.signing import generate_key, sign_with_key

NAMES = (
    "dsseEnvelope messageSignature verificationMaterial publicKey messageDigest signature tlogEntries version"
)
documents = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES.split()), inner),
    max_leaves=8,
)


def test_a_bundle_by_key_verifies_only_with_that_key_and_those_bytes(tmp_path):
    signer, _ = (generate_key(tmp_path / name) for name in "ab")
    ours, other = ((tmp_path / f"{name}.pub").read_text() for name in "ab")
    bundle = json.loads(sign_with_key(b"text", tmp_path / "a"))
    assert verify_bundle(b"text", bundle, keys=[other, ours], root=pytest.fail) == signer
    with pytest.raises(Unverifiable):
        verify_bundle(b"text", bundle, keys=[other], root=pytest.fail)
    del bundle["messageSignature"]["messageDigest"]
    with pytest.raises(BadSignature):
        verify_bundle(b"other", bundle, keys=[ours], root=pytest.fail)


@settings(max_examples=50)
@given(documents)
def test_a_malformed_document_is_refused_without_a_crash(document):
    with pytest.raises((BadSignature, Unverifiable)):
        verify_bundle(b"text", document, root=pytest.fail)
    with pytest.raises(BadSignature):
        attestation_bundles(document)


@pytest.mark.parametrize(
    ("name", "issuer", "is_same"),
    [
        ("a/w.yml@refs/tags/v2", "ci", True),
        ("a/w.yml@refs/heads/v1", "ci", False),
        ("b/w.yml@refs/tags/v1", "ci", False),
        ("a/w.yml@refs/tags/v1", "other", False),
    ],
)
def test_a_workflow_is_one_signer_whatever_tag_it_ran_for(name, issuer, is_same):
    assert Signer("a/w.yml@refs/tags/v1", "ci").is_same(Signer(name, issuer)) == is_same
