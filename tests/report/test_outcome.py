"""The description of what a detector predicts."""

import pytest

from stresspipe.report.outcome import Outcome


@pytest.mark.parametrize(
    ("metrics", "expected"),
    [
        ({"lead_hours": 1}, "whether a response is high, 1 hour ahead"),
        ({"lead_hours": 0.5, "target": "level"}, "the value of a response, 0.5 hours ahead"),
        ({"episode_hours": 24}, "whether any response in the next 24 hours is high"),
        ({"episode_hours": 1, "target": "level"}, "the highest response in the next hour"),
        (
            {"episode_hours": 6, "lead_hours": 2},
            "whether any response in a window of 6 hours is high, 2 hours before the window starts",
        ),
        (
            {"threshold": "expanding_mean"},
            "whether a response is high relative to the participant's expanding mean, with no lead time",
        ),
        ({"target": "receptivity", "lead_hours": 2}, "whether a prompt is answered, 2 hours ahead"),
    ],
)
def test_description_states_the_outcome_and_the_lead_time(metrics, expected):
    outcome = Outcome.from_metrics({"target": "high"} | metrics)
    assert outcome.describe() == expected
    assert not outcome.is_current_response


def test_threshold_does_not_change_the_outcome_of_a_regression():
    assert Outcome.from_metrics({"target": "level", "threshold": "expanding_mean"}).is_current_response
