"""Participant ids must have one format in all of a study's sources."""

import pytest

from stresspipe import Study, UserError
from tests.support.helpers import make_diary


def load_with_source_ids(source, participant_ids):
    """Load a study of the participants `a`, `b` and `c`, with a survey or a sensor of `participant_ids`."""
    table = make_diary(participant_ids, days=1)
    if source == "survey":
        return Study.from_frames(make_diary(), survey=table.drop(columns="time")).survey
    return Study.from_frames(make_diary(), sensors={"x": {"kind": "event", "table": table}}).person("a")


@pytest.mark.parametrize("source", ["survey", "sensor 'x'"])
@pytest.mark.parametrize(("source_ids", "actual_id", "expected_id"), [(["a", "B"], "B", "b"), (["y", "z"], "y", "a")])
def test_source_with_mismatched_ids_raises(source, source_ids, actual_id, expected_id):
    message = f"The {source} has ids such as '{actual_id}', and the responses have ids such as '{expected_id}'"
    with pytest.raises(UserError, match=message):
        load_with_source_ids(source, source_ids)


@pytest.mark.parametrize("source", ["survey", "sensor 'x'"])
def test_source_may_have_participants_without_responses(source):
    assert load_with_source_ids(source, ["a", "z"]) is not None
