"""The fields of a draft study.yaml, and their rendering as commented YAML."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import yaml

from stresspipe.errors import UserError


@dataclass
class DraftField:
    """One key and value of a draft study.yaml.

    Attributes
    ----------
    key : str
    value : object
    reason : str, optional
        How the value was inferred. It is rendered as a GUESS comment.
    group : str, optional
        The parent key, such as `columns`. None for a top-level key.
    error : UserError, optional
        The error from reading the study with this field. If set, the field is commented out.
    """

    key: str
    value: Any
    reason: str | None = None
    group: str | None = None
    error: UserError | None = None


def build_description(fields: Iterable[DraftField]) -> dict[str, Any]:
    """Build the dict that the rendered YAML parses to. Fields with an `error` are omitted."""
    description: dict[str, Any] = {}
    for field in fields:
        if not field.error:
            (description.setdefault(field.group, {}) if field.group else description)[field.key] = field.value
    return description


def render_fields(fields: list[DraftField]) -> list[str]:
    """Render `fields` as lines of YAML. The fields of one group must be consecutive."""
    lines, description = [], build_description(fields)
    for previous, field in zip([None, *fields], fields, strict=False):
        if field.group and not (previous and previous.group == field.group):
            lines.append(f"{field.group}:" if field.group in description else f"# {field.group}:")
        indent, line = "  " if field.group else "", f"{_dump_flow_yaml(field.key)}: {_dump_flow_yaml(field.value)}"
        if field.error:
            lines += [indent + render_comment(f"Disabled: {field.error}"), f"{indent}# {line}"]
        else:
            lines.append(indent + line + (f"  {render_comment(f'GUESS: {field.reason}.')}" if field.reason else ""))
    return lines


def render_comment(text: str) -> str:
    """Render `text` as a one-line YAML comment, so that a line break in a file or column name cannot end it."""
    return "# " + " ".join("".join(character if character.isprintable() else " " for character in text).split())


class _SingleLineDumper(yaml.SafeDumper):
    """YAML dumper that escapes line breaks and other non-printable characters in strings."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if data.isprintable() else '"')


_SingleLineDumper.add_representer(str, _SingleLineDumper.represent_str)


def _dump_flow_yaml(value: Any) -> str:
    """Serialize `value` on one line, in YAML flow style."""
    options: dict[str, Any] = {"default_flow_style": True, "width": math.inf, "allow_unicode": True, "sort_keys": False}
    return str(yaml.dump([value], Dumper=_SingleLineDumper, **options)).strip()[1:-1]
