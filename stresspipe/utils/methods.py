"""The methods record of a run: statements of what each step did, merged over folds and stored in methods.json."""

import copy
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from functools import cache
from importlib import resources
from numbers import Real
from string.templatelib import Template
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import yaml

from stresspipe.utils.outputs import serialize_json
from stresspipe.utils.plurals import format_noun
from stresspipe.utils.protocols import HasParameters, get_signature_parameters
from stresspipe.utils.terms import apply_target_terms

METHODS_FILE = "methods.json"
_CITATION_PATTERN = re.compile(r"\[(@\w+(?:; @\w+)*)\]")
_NOUN_PATTERN = re.compile(r"[A-Za-z][A-Za-z |-]+")
_SIGNIFICANT_DIGITS = 3
# The names that keep their capital letter after a prefix, as acronyms do.
_PROPER_NAMES = ("Bayesian", "Gaussian", "Platt")
_LIBRARY_NAMES = {"sklearn": t"scikit-learn [@pedregosa]", "imblearn": t"imbalanced-learn"}


class Topic(StrEnum):
    """The paragraphs of the methods section, in order."""

    DATA = "Data and outcome"
    FEATURES = "Predictors"
    PREPARATION = "Data preparation"
    MODEL = "Model"
    VALIDATION = "Validation"
    ANALYSIS = "Statistical analysis"
    POLICY = "Intervention policies"


class _Citation(NamedTuple):
    keys: tuple[str, ...]


class _Quantity(NamedTuple):
    value: float
    format_spec: str


class _Scope(NamedTuple):
    """How many of the `total_count` models of a fold made a statement. `noun` is their name, in the singular."""

    model_count: int
    total_count: int
    noun: str


type _Part = str | _Citation | _Quantity


class Statement:
    """One or more sentences on what a step did.

    Parameters
    ----------
    topic : Topic
    template : Template
        A t-string. `[@key]` or `[@key; @other]` in its literal text cites references.yaml. Interpolated text is never
        parsed, so it may come from the user.

        - A number gets three significant digits, or its format spec, such as `.0%`. A spec of letters is a noun, which
          agrees with the number: `{n:day}`, or `{n:study|studies}` for an irregular plural.
        - A list is joined as "a, b and c". The spec `or` changes the conjunction, and `;` the separator.
        - Another t-string is inserted, also as an item of a list.
    item : str, optional
        The reporting item that the statement answers, such as "missing data", by which a checklist quotes it.

    Examples
    --------
    >>> tree_count = 1
    >>> format_statements([Statement(Topic.MODEL, t"The forest [@breiman] had {tree_count:tree}.")])[0].text
    'The forest (Breiman, 2001) had 1 tree.'
    """

    def __init__(self, topic: Topic, template: Template, item: str = "") -> None:
        self.topic, self.parts, self.item = topic, tuple(_parse_template(template)), item
        self.scopes: tuple[_Scope, ...] = ()


@dataclass(frozen=True)
class Sentence:
    """A formatted statement with the reference list entries that it cites: one record of methods.json."""

    topic: str
    text: str
    references: list[str]
    item: str = ""


@runtime_checkable
class DescribesFit(Protocol):
    """A component that states what its `fit` did, from its fitted attributes."""

    def describe_fit(self) -> list[Statement]: ...


def describe_component(component: object, topic: Topic, role: str) -> list[Statement]:
    """Return the statements of a fitted `component`, or else name its class and its non-default parameters.

    `role` is its part in the pipeline, such as "model". A subclass from another package does not inherit statements,
    because it may do something else. `random_state` is omitted, as the methods state the run's seed.
    """
    component_class = type(component)
    package = _get_package(component_class)
    if isinstance(component, DescribesFit) and _get_package(component.describe_fit) == package:
        return component.describe_fit()
    defaults = get_signature_parameters(component_class)
    params = [
        f"{name} = {' '.join(repr(value).split())}"
        for name, value in (component.get_params() if isinstance(component, HasParameters) else {}).items()
        if name in defaults and name != "random_state" and repr(value) != repr(defaults[name].default)
    ]
    params_clause = t", with {params}" if params else t""
    library = _LIBRARY_NAMES.get(package, package)
    return [Statement(topic, t"The {role} was {component_class.__name__} from {library}{params_clause}.", role)]


def format_statements(*statements_by_fold: Iterable[Statement]) -> list[Sentence]:
    """Format the statements of one or more folds, in order.

    Statements that differ only in their numbers are merged, with each number's range. One that only some folds made
    begins with their number.
    """
    return [_format_group(group, len(statements_by_fold)) for group in _group_statements(statements_by_fold)]


def merge_statements(statements_by_model: Sequence[Iterable[Statement]], noun: str) -> list[Statement]:
    """List the statements of several models of one fold. Each records how many of the models made it.

    Statements that differ only in their numbers stay separate, since `format_statements` merges them into ranges.
    It also prefixes a statement that only some models made with their number.

    Parameters
    ----------
    statements_by_model : sequence of iterable of Statement
        Each statement is one sentence, so that a prefix applies to all of it.
    noun : str
        What each model is called, in the singular, such as "model".
    """
    merged, total_count = [], len(statements_by_model)
    for group in _group_statements(statements_by_model):
        model_count = len({model_index for model_index, _ in group})
        for _, statement in group:
            scoped = copy.copy(statement)
            scoped.scopes = (_Scope(model_count, total_count, noun), *statement.scopes)
            merged.append(scoped)
    return merged


def reword_sentences(sentences: Iterable[Sentence], target: str) -> list[Sentence]:
    """Apply `apply_target_terms` to the `sentences` of steps that are the same for every target."""
    return [replace(sentence, text=apply_target_terms(sentence.text, target)) for sentence in sentences]


def serialize_sentences(sentences: Iterable[Sentence]) -> bytes:
    """Serialize `sentences` as the content of methods.json."""
    return serialize_json([asdict(sentence) for sentence in sentences])


def parse_sentences(content: bytes) -> list[Sentence]:
    """Parse the `content` of methods.json."""
    return [Sentence(**record) for record in json.loads(content)]


def append_statements(content: bytes, statements: Iterable[Statement]) -> bytes:
    """Return the `content` of methods.json with `statements` added."""
    return serialize_sentences([*parse_sentences(content), *format_statements(statements)])


def _group_statements(statements_by_source: Iterable[Iterable[Statement]]) -> list[list[tuple[int, Statement]]]:
    """Group the statements that differ only in their numbers, in order, each with the index of its fold or model."""
    groups: dict[object, list[tuple[int, Statement]]] = {}
    ordered_keys: list[object] = []
    for source_index, statements in enumerate(statements_by_source):
        next_index = 0
        for statement in statements:
            parts = (part._replace(value=0) if isinstance(part, _Quantity) else part for part in statement.parts)
            key = (statement.topic, tuple(scope.noun for scope in statement.scopes), *parts)
            if key not in groups:
                ordered_keys.insert(next_index, key)
            groups.setdefault(key, []).append((source_index, statement))
            next_index = max(next_index, ordered_keys.index(key) + 1)
    return [groups[key] for key in ordered_keys]


def _format_scopes(group: list[tuple[int, Statement]], fold_count: int) -> list[str]:
    """Format the numbers of folds and of models that made the statements of `group`, where not all of them did."""
    group_fold_count = len({fold_index for fold_index, _ in group})
    phrases = [f"{group_fold_count} of {fold_count} folds"] if group_fold_count < fold_count else []
    for scopes in zip(*(statement.scopes for _, statement in group), strict=True):
        model_counts, total_counts, nouns = zip(*scopes, strict=True)
        if model_counts != total_counts:
            phrases.append(f"{_format_range(model_counts, '')} of the {_format_range(total_counts, nouns[0])}")
    return phrases


def _convert_initial_to_lowercase(text: str) -> str:
    """Lowercase the first word of `text`, unless it is an acronym or a proper name."""
    word = text.partition(" ")[0]
    if word.startswith(_PROPER_NAMES) or any(map(str.isupper, word[1:])):
        return text
    return text[:1].lower() + text[1:]


def _get_package(definition: object) -> str:
    return definition.__module__.partition(".")[0]


def _parse_template(template: Template) -> Iterator[_Part]:
    for part in template:
        if isinstance(part, str):
            for index, text in enumerate(_CITATION_PATTERN.split(part)):
                yield _Citation(tuple(re.findall(r"\w+", text))) if index % 2 else text
        else:
            yield from _parse_value(part.value, part.format_spec)


def _parse_value(value: object, format_spec: str) -> Iterator[_Part]:
    if isinstance(value, Template):
        yield from _parse_template(value)
    elif isinstance(value, list | tuple):
        separator, last_separator = {"": (", ", " and "), "or": (", ", " or "), ";": ("; ", "; and ")}[format_spec]
        for index, item in enumerate(value):
            if index:
                yield last_separator if index == len(value) - 1 else separator
            yield from _parse_value(item, "")
    elif isinstance(value, Real):
        yield _Quantity(float(value), format_spec)
    else:
        yield str(value)


def _format_group(group: list[tuple[int, Statement]], fold_count: int) -> Sentence:
    """Format equal statements, each with the index of its fold, as one sentence."""
    text, references, first = "", [], group[0][1]
    for parts in zip(*(statement.parts for _, statement in group), strict=True):
        if isinstance(part := parts[0], _Citation):
            sources = [_load_references()[key] for key in part.keys]
            text += f"({'; '.join(citation for citation, _ in sources)})"
            references += [entry for _, entry in sources]
        elif isinstance(part, _Quantity):
            text += _format_range([other.value for other in parts if isinstance(other, _Quantity)], part.format_spec)
        else:
            text += part
    if phrases := _format_scopes(group, fold_count):
        text = f"In {', for '.join(phrases)}, {_convert_initial_to_lowercase(text)}"
    return Sentence(first.topic, text, references, first.item)


def _format_range(values: Sequence[float], format_spec: str) -> str:
    """Format the range of `values` as "low to high", or as one number if both ends read the same."""
    is_noun = _NOUN_PATTERN.fullmatch(format_spec)
    bounds = [
        format(value, format_spec) if format_spec and not is_noun else _format_number(value)
        for value in (min(values), max(values))
    ]
    text = " to ".join(dict.fromkeys(bounds))
    if not is_noun:
        return text
    # The noun agrees with the rounded text, and a range is plural.
    return f"{text} {format_noun(format_spec, 1 if text == '1' else 2)}"


def _format_number(value: float) -> str:
    if value.is_integer() or abs(value) >= 10**_SIGNIFICANT_DIGITS:
        return f"{value:,.0f}"
    return np.format_float_positional(value, _SIGNIFICANT_DIGITS, fractional=False, trim="-")


@cache
def _load_references() -> dict[str, tuple[str, str]]:
    """Load each source's author-year citation and its reference list entry, by key."""
    content = (resources.files("stresspipe.utils") / "references.yaml").read_bytes()
    return dict(yaml.load(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
