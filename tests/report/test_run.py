"""The construction of a single run's report."""

from unittest.mock import Mock

from stresspipe.report import run
from tests.support.helpers import SMALL_DEMO


def test_each_command_builds_the_sections_once(stresspipe, monkeypatch, tmp_path):
    build_sections = Mock(wraps=run.build_run_sections)
    monkeypatch.setattr(run, "build_run_sections", build_sections)
    overrides = (*SMALL_DEMO, "experiment=fading_mean", f"paths.cache={tmp_path / 'cache'}")

    cold_run = stresspipe(*overrides)
    assert build_sections.call_count == 1
    stresspipe(*overrides)
    assert build_sections.call_count == 2
    rebuilt_run = stresspipe("action=report", f"saved={cold_run.output_directory}")
    assert build_sections.call_count == 3
    assert "strongest baseline" in rebuilt_run.out
