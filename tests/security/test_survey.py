"""Sandboxes that start together share one look at the files, and a later one looks again."""

import os
import time

from pi_host.config.places import Places
from pi_host.security.sandbox.links import links_on_the_way
from pi_host.security.sandbox.survey import Survey, survey_since


def test_a_launch_gets_no_survey_from_before_it_was_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("pi_host.security.sandbox.survey.MAX_AGE_SECONDS", 3600)  # the machine may stall
    places, asked = Places(tmp_path, tmp_path), time.monotonic()
    survey = survey_since(places, asked)
    assert survey_since(places, asked) is survey
    assert survey_since(Places(tmp_path, tmp_path, env={}), asked) is not survey
    survey = survey_since(places, asked)
    assert survey_since(places, time.monotonic()) is not survey


def test_it_follows_links_as_the_system_does(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    links = {"up": "a/b", "a/b/back": "../..", "circle": "circle", "gone": "/no/such", "twice": "up/back/up"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    survey = Survey(Places(tmp_path, tmp_path))
    for start in (*links, "a", "missing"):
        for rest in ("", "/", "/x", "/../b", "/./back/up/x", "//x/..", "/../../up"):
            path = f"{tmp_path}/{start}{rest}"
            assert survey.real(path) == os.path.realpath(path), path
            assert set(survey.links_to(path)) == set(links_on_the_way(path)), path
