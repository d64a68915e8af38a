"""The rewording of shared text for `target=receptivity`."""

import pytest

from stresspipe.utils.terms import apply_target_terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the probability of a high outcome, from 3 responses", "the probability of an answer, from 3 prompt outcomes"),
        ("Observed proportion of high", "Observed proportion of answered prompts"),
        ("Response at lag 2; F1 (high)", "Prompt outcome at lag 2; F1 (answered)"),
        ("Earlier responses to the items “high response”", None),
        ("skin conductance responses and high-frequency power", None),
    ],
)
def test_only_terms_for_the_predicted_series_change(text, expected):
    assert apply_target_terms(text, "receptivity") == (expected or text)
    assert apply_target_terms(text, "high") == text
