"""Report sections as Markdown and LaTeX, with user-supplied text escaped."""

import re
import textwrap
from itertools import groupby

import numpy as np
import pandas as pd

from stresspipe.report.sections import Section, select_terminal_sections

_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "†": r"\dag{}",
}
_LINES_PER_PAGE, _FIRST_COLUMN_CHARACTERS_PER_LINE = 60, 18
_MAX_UNWRAPPED_LABEL_LENGTH = 6


def render_markdown(sections: list[Section]) -> bytes:
    """Render the sections that the terminal shows as a UTF-8 Markdown document."""
    blocks = []
    for index, section in enumerate(select_terminal_sections(sections)):
        blocks.append(f"{'##' if index else '#'} {_escape_markdown(section.title)}")
        blocks += [f"**{_escape_markdown(section.summary)}**"] if section.summary else []
        blocks += map(_escape_markdown, section.paragraphs)
        blocks += ["\n".join(f"- {_escape_markdown(item)}" for item in section.items)] if section.items else []
        if section.table is not None:
            rows = [[_escape_markdown(cell) for cell in row] for row in _to_text_rows(section.table)]
            rows.insert(1, ["---"] * section.table.shape[1])
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        blocks += map(_escape_markdown, section.footnotes + section.all_warnings)
    return "\n\n".join(blocks).encode() + b"\n"


def render_latex(section: Section) -> bytes:
    """Render a section's table as a booktabs tabular no wider than the text, followed by its notes.

    A long table is split into one tabular per page.
    """
    assert section.table is not None
    (first_title, *titles), *body = _to_text_rows(section.table)
    stacked_titles = (_format_latex_title(title, [row[index] for row in body]) for index, title in enumerate(titles, 1))
    header = " & ".join([_format_latex_cell(first_title), *stacked_titles]) + r" \\"
    # Unless it is narrow, the first column wraps, also at the slashes and commas within a name.
    is_narrow = all(len(label) <= _MAX_UNWRAPPED_LABEL_LENGTH for label, *_ in body)
    column_spec = "@{}" + ("l" if is_narrow else r"p{0.2\linewidth}") + "r" * len(titles) + "@{}"
    lines = [r"\begingroup\scriptsize\setlength{\tabcolsep}{2pt}\raggedright"]
    for page in _paginate_rows(body):
        rows = [
            " & ".join([rf"\raggedright {_format_breakable_latex(label)}", *map(_format_latex_cell, cells)])
            for label, *cells in page
        ]
        lines += [rf"\begin{{tabular}}{{{column_spec}}}", r"\toprule", header, r"\midrule"]
        lines += [*(row + r" \tabularnewline" for row in rows), r"\bottomrule", r"\end{tabular}\par\smallskip"]
    lines += [_format_breakable_latex(note) + r"\par" for note in section.footnotes + section.all_warnings]
    return "\n".join([*lines, r"\endgroup", ""]).encode()


def _to_text_rows(table: pd.DataFrame) -> list[list[str]]:
    """Convert the header and the rows of `table` to lists of strings."""
    return [[str(cell) for cell in row] for row in (table.columns, *table.itertuples(index=False))]


def _escape_markdown(text: str) -> str:
    """Collapse whitespace, and escape the characters that would start Markdown or HTML markup."""
    return re.sub(r"[\\`*|<>&$]|(?<!\w)_|_(?!\w)|(?<=\])\(", r"\\\g<0>", " ".join(text.split()))


def _paginate_rows(rows: list[list[str]]) -> list[list[list[str]]]:
    """Group rows into pages, estimating each row's line count from the length of its first cell."""
    line_numbers = np.cumsum([1 + len(row[0]) // _FIRST_COLUMN_CHARACTERS_PER_LINE for row in rows])
    return [
        [row for row, _ in page]
        for _, page in groupby(zip(rows, line_numbers, strict=True), lambda pair: pair[1] // _LINES_PER_PAGE)
    ]


def _format_breakable_latex(text: str) -> str:
    """Escape `text`, and allow a line break after each of `/,=_.` unless a digit or a space follows."""
    return r"\allowbreak{}".join(map(_escape_latex, re.split(r"(?<=[/,=_.])(?=[^\d\s])", " ".join(text.split()))))


def _format_latex_title(title: str, cells: list[str]) -> str:
    """Stack the words of a column's `title` so that it is no wider than its `cells` or its longest word."""
    lines = textwrap.wrap(title, max([1, *map(len, cells)]), break_long_words=False, break_on_hyphens=False)
    return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{r'\\'.join(map(_format_latex_cell, lines))}\end{{tabular}}"


def _format_latex_cell(text: str) -> str:
    """Collapse whitespace, and escape LaTeX's special characters."""
    return _escape_latex(" ".join(text.split()))


def _escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX_ESCAPES))
