"""The methods statements on the outcome of `target=receptivity`."""

from stresspipe.data.collection import StudyCollection
from stresspipe.sensors.streams import MINUTE
from stresspipe.utils.methods import Statement, Topic


def describe_prompt_outcomes(studies: StudyCollection) -> list[Statement]:
    """Define an answered prompt in the prompt series `studies`, and when its outcome is known."""
    series = [study.prompt_series for study in studies.studies if study.prompt_series]
    expiry_minutes = max(member.expiry_ms for member in series) / MINUTE
    has_latencies = any(member.has_latencies for member in series)
    deadline = t" within {expiry_minutes:minute} of being sent" if has_latencies else t""
    templates = [t"The outcome was receptivity: whether a prompt received a response{deadline}."]
    if late_count := sum(member.late_count for member in series):
        templates.append(t"Prompts with a later response (n = {late_count}) counted as unanswered.")
    if expiry_minutes:
        templates.append(
            t"Every prompt was timed by when it was sent, and its outcome, whether answered or not, was treated as "
            t"unknown for {expiry_minutes:minute}."
        )
    return [Statement(Topic.DATA, template, "outcome") for template in templates]
