"""`Factor`, the base class of every configurable component, and the validation of its parameters.

A parameter's annotation is its schema. `Count`, `Positive` and the other aliases here constrain numeric parameters.
"""

import dataclasses
import typing
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Annotated, Any, Literal, Self, dataclass_transform

from annotated_types import Ge, Gt, Interval
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import core_schema
from sklearn.base import BaseEstimator

from stresspipe.errors import ParameterError, suggest_value

Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
ProperFraction = Annotated[float, Interval(gt=0, lt=1)]
Fraction = Annotated[float, Interval(gt=0, le=1)]
_PYDANTIC_CONFIG = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def fitted_field(*, init: Literal[False] = False) -> Any:
    """Declare a fitted attribute, which `fit` sets. A saved model stores these attributes and no others."""
    return dataclasses.field(init=init)


@dataclass_transform(kw_only_default=True, field_specifiers=(dataclasses.field, fitted_field))
class Factor(BaseEstimator):
    """A scikit-learn estimator whose parameters are its annotated class attributes.

    A config is validated against those annotations before the run starts. In Python, a class with `fit` validates its
    parameters there, as scikit-learn requires. Any other class validates them in its constructor and in `set_params`.

    Attributes
    ----------
    notes_ : sequence of str
        A warning for each fallback that `fit` used. They are shown with the run's result.

    Examples
    --------
    >>> class Smoother(Factor):
    ...     days: int = 3
    >>> Smoother(days=7).get_params()
    {'days': 7}
    """

    notes_: Sequence[str] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)
        if "fit" in vars(cls):
            setattr(cls, "fit", _add_validation_before(vars(cls)["fit"]))  # noqa: B010
        elif not hasattr(cls, "fit"):
            setattr(cls, "__init__", _add_validation_after(vars(cls)["__init__"]))  # noqa: B010

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> core_schema.CoreSchema:
        """Build a schema that checks only the type of a nested factor, which validates its parameters itself."""
        return core_schema.is_instance_schema(cls)

    def set_params(self, **params: Any) -> Self:
        super().set_params(**params)
        if not hasattr(self, "fit"):
            _validate_parameters(self)
        return self

    def get_leakage_reasons(self) -> list[str]:
        """List the causes of data leakage under these parameters, which bias scores upward. The default is none."""
        return []


def get_factor_params(factor: Factor) -> dict[str, Any]:
    """Return the constructor parameters of `factor` by name, without those of nested estimators."""
    return dict(factor.get_params(deep=False))


def get_fitted_attribute_names(factor_class: type[Factor]) -> list[str]:
    """Return the names of the attributes that `factor_class` declares with `fitted_field()`."""
    fields = dataclasses.fields(factor_class)
    return [field.name for field in fields if not field.init]


def convert_value(annotation: Any, value: Any, key: str) -> Any:
    """Convert a config value to the annotated type. Raise ParameterError, which names `key`, if it is invalid."""
    try:
        return _get_type_adapter(annotation).validate_python((value,))[0]
    except ValidationError as error:
        raise ParameterError(_format_validation_error(error, annotation, value, key)) from error


@cache
def get_annotations(factor_class: type) -> dict[str, Any]:
    """Return the annotations of a class and its bases, except those that name a type-checking import."""
    annotations = typing.get_type_hints(factor_class, include_extras=True, format=Format.FORWARDREF)
    return {
        name: annotation
        for name, annotation in annotations.items()
        if not any(isinstance(leaf, ForwardRef) for leaf in flatten_annotation(annotation))
    }


def flatten_annotation(annotation: Any) -> list[Any]:
    """Return the leaves of an annotation, such as the members of a union or the item type of a list."""
    arguments = typing.get_args(annotation)
    return [leaf for argument in arguments for leaf in flatten_annotation(argument)] if arguments else [annotation]


def _validate_parameters(factor: Factor) -> None:
    """Raise ParameterError for a parameter whose value does not match its annotation."""
    factor_class: type = type(factor)
    annotations = get_annotations(factor_class)
    for field in dataclasses.fields(factor):
        value = getattr(factor, field.name, field.default)
        # As in a config, a default is not validated.
        if field.init and field.name in annotations and value is not field.default:
            _check_value(annotations[field.name], value, f"{type(factor).__name__}.{field.name}")


def _add_validation_before(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `method` so that it validates the parameters first."""

    @wraps(method)
    def validate_and_call(self: Factor, *args: Any, **kwargs: Any) -> Any:
        _validate_parameters(self)
        return method(self, *args, **kwargs)

    return validate_and_call


def _add_validation_after(constructor: Callable[..., None]) -> Callable[..., None]:
    """Wrap `constructor` so that it validates the parameters that it has set."""

    @wraps(constructor)
    def construct_and_validate(self: Factor, *args: Any, **kwargs: Any) -> None:
        constructor(self, *args, **kwargs)
        _validate_parameters(self)

    return construct_and_validate


def _check_value(annotation: Any, value: Any, key: str) -> None:
    """Raise ParameterError unless `value` is valid unconverted. Unlike in a config, a string is not parsed."""
    converted = convert_value(annotation, value, key)
    if isinstance(value, str) and isinstance(converted, int | float):
        raise ParameterError(f"{key} is the string {value!r}, but should be {type(converted).__name__} {converted!r}.")


def _format_validation_error(error: ValidationError, annotation: Any, value: Any, key: str) -> str:
    """Format a pydantic error as a message that names `key`, `value` and the expected values."""
    details = error.errors()
    if type_names := [detail["ctx"]["class"] for detail in details if detail["type"] == "is_instance_of"]:
        return (
            f"{key} is {value!r}, which does not implement {type_names[0]}. "
            "docs/extending.md lists the required methods."
        )
    expected = " or ".join(dict.fromkeys(detail["msg"].removeprefix("Input should be ") for detail in details))
    suggestion = ""
    if typing.get_origin(annotation) is typing.Literal:
        suggestion = suggest_value(key, str(value), map(str, typing.get_args(annotation)))
    return f"{key} is {value!r}, but should be {expected}. {suggestion}".strip()


@cache
def _get_type_adapter(annotation: Any) -> TypeAdapter[Any]:
    # pydantic rejects a config for a bare dataclass, so the value is validated within a tuple.
    return TypeAdapter(tuple[annotation], config=_PYDANTIC_CONFIG)
