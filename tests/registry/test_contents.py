import zipfile

from pi_registry.inspection.analysing import Unpacked
from pi_registry.inspection.contents import describe_contents
from tests.support.packages import wheel_file


def test_a_command_past_the_limits_of_toml_is_named_and_not_read(tmp_path):
    files = {
        "gemini-extension.json": '{"name": "kit"}',
        "commands/go.toml": 'prompt = "Go"',
        "commands/long.toml": 'prompt = "Go"\n' + "a." * 64 + "a = 1",
    }
    with zipfile.ZipFile(wheel_file(tmp_path, "kit", files=files)) as archive:
        archive.extractall(tmp_path / "top")
    described = describe_contents(Unpacked(tmp_path / "top"), "kit.whl")
    assert [each["name"] for each in described["pluginCommands"]] == ["go"]
    assert described["undescribed"] == ["kit/commands/long.toml"]
