"""Indexes that are no registry of ours, and folders of wheels."""

from email import message_from_bytes

from tests.support.packages import wheel_file


def test_a_signature_is_published_to_a_plain_index_and_checked_from_there(user, server, tmp_path):
    def store(fields):
        name, data = fields["content"]
        if f"/files/{name}" in server.documents:
            return 409
        server.upload(fields["name"][1].decode(), name, data)
        return 200

    def upload(kind, body):
        form = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body).get_payload()
        name = lambda part: part.get_param("name", header="content-disposition")  # noqa: E731
        return store({name(part): (part.get_filename(), part.get_payload(decode=True)) for part in form})

    server.uploads, key, file = upload, user.key(), wheel_file(tmp_path, "kit")
    server.demand_login("ann", "hush")
    user.write("settings.json", {"packageIndexes": {"ours": server.index}})
    user.env |= {"UV_INDEX_OURS_USERNAME": "ann", "UV_INDEX_OURS_PASSWORD": "hush"}
    user.policy(requireSignature=True, signers=[{"packages": "kit", "key": f"{key}.pub"}])
    user("publish", file)
    assert "requireSignature" in user.refused("install", "--yes", "kit")
    for _ in range(2):
        assert "Already published" in user("publish", file, "--key", key).stdout
    assert len(server.page("kit")["files"]) == 2
    user.install("kit")
    assert [*user.lock()["kit"]["files"]] == [file.name] and user.lock()["kit"]["signer"]
    (stranger := user.colleague()).write("settings.json", user.settings())
    assert "unsigned" not in stranger.install("kit").stderr
    found = stranger.json("audit", "--osv", user.cwd, "--fail-on", "unsigned", code=1)["findings"]
    assert [each["kind"] for each in found] == ["unknown-signer"]
    other = wheel_file(tmp_path / "other", "kit", files={"more.py": ""})
    assert "409" in user("publish", other, "--key", key, code=1).stderr


def test_a_flat_folder_is_an_index_that_travels_with_its_project(user, server):
    key, wheels = user.key(), user.cwd / "my wheels"
    user("sign", wheel_file(wheels, "kit", "1.0.0", requires=["words"]), "--key", key)
    wheel_file(wheels, "words", library=True)
    server.wheel("kit", "1.5.0")  # a stranger's, on the default index
    user.policy(signers=[{"packages": "kit", "key": f"{key}.pub"}])
    user.install("-l", "kit@^1", "--index", "vendor=./my wheels")
    assert (
        user.settings(True)["packageIndexes"] == {"vendor": "../my wheels"}
        and user.lock(True)["kit"]["signer"]
    )
    colleague = user.colleague()
    colleague.install("--frozen")
    wheel_file(colleague.cwd / "my wheels", "kit", "1.1.0")
    colleague("update", "-l", "--yes", "--accept-signer", "kit")
    assert (user.versions(), colleague.versions()) == ({"kit": "1.0.0"}, {"kit": "1.1.0"})
