import json

import pytest

from pi_host.agent.models.file import ModelEntry
from pi_host.config.settings import Settings
from pi_sdk import PiError
from pi_sdk.parsing import parse


def test_null_unsets_an_entry_of_a_table_unless_it_means_something_there():
    levels, rooms = {"a/old": None, "a/new": "high"}, {"a/old": None}
    given = {"modelThinkingLevels": levels, "compaction": {"modelOverrides": rooms}}
    settings = parse(Settings, given, "settings.json")
    assert (settings.model_thinking_levels, settings.compaction.model_overrides) == ({"a/new": "high"}, {})
    model = parse(ModelEntry, {"thinkingLevelMap": {"off": None}, "compat": {"x": None}}, "models.json")
    assert (model.thinking_level_map, model.compat) == ({"off": None}, {"x": None})


def test_what_is_too_deep_or_too_wide_to_check_is_refused_by_its_limit():
    parse(Settings, {"a": json.loads("[" * 200 + "]" * 200)}, "settings.json")
    with pytest.raises(PiError, match=r"^settings\.json: nested deeper than the limit of 200 levels$"):
        parse(Settings, {"a": json.loads("[" * 201 + "]" * 201)}, "settings.json")
    with pytest.raises(PiError, match=r"^settings\.json: more than the limit of 1,000,000 values$"):
        parse(Settings, {"a": [0] * 1_000_001}, "settings.json")
