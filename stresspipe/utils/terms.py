"""The terms of `target=receptivity`, for text that is written once for all targets.

Features, models, baselines and metrics describe the series that they read as responses that are low or high. For this
target, that series has the outcome of each prompt: unanswered or answered.
"""

import re

RECEPTIVITY = "receptivity"
# By pattern, in order of precedence.
_RECEPTIVITY_TERMS = {
    # A quoted name is the user's, and these responses are not the predicted series.
    r"“[^”]*”|conductance responses?|[Rr]esponses to (?:the|other) items?": r"\g<0>",
    r"in steps of the scale": "from 0 (unanswered) to 1 (answered)",
    r"response was high": "prompt was answered",
    r"(?<=probability of )(?:a high (?:outcome|response)|high)\b": "an answer",
    r"(?<=odds of )a high outcome": "an answer",
    r"(?<=, or )low\b": "unanswered",
    r"\bhigh outcomes": "answered prompts",
    r"\blow and high outcomes": "unanswered and answered prompts",
    r"(?<=prevalence of )high\b|(?<=proportion of )high\b": "answered prompts",
    r"\bhigh\b(?![- ]freq)": "answered",
    r"fraction (?:of responses )?above the (?:scale's )?midpoint": "fraction answered",
    r"\bresponse(s?)\b": r"prompt outcome\1",
    r"\bResponse(s?)\b": r"Prompt outcome\1",
}
_TERM_PATTERNS = {re.compile(pattern): replacement for pattern, replacement in _RECEPTIVITY_TERMS.items()}
_ANY_TERM_PATTERN = re.compile("|".join(_RECEPTIVITY_TERMS))


def apply_target_terms(text: str, target: str) -> str:
    """Reword `text`, which describes a series of responses, for the series that `target` predicts.

    Examples
    --------
    >>> apply_target_terms("Previous response was high", "receptivity")
    'Previous prompt was answered'
    """

    def replace_term(match: re.Match[str]) -> str:
        matches = ((pattern.match(text, match.start()), term) for pattern, term in _TERM_PATTERNS.items())
        return next(term_match.expand(term) for term_match, term in matches if term_match)

    return _ANY_TERM_PATTERN.sub(replace_term, text) if target == RECEPTIVITY else text
