"""Selecting the table of EMA responses, and drafting its file pattern, columns and scale."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from stresspipe.data.scale import Scale
from stresspipe.data.spec_template.document import DraftField
from stresspipe.data.spec_template.response_scale import (
    MAX_STRESS_RANK,
    guess_scale,
    is_questionnaire_path,
    rank_response_columns,
    rank_response_name,
)
from stresspipe.data.spec_template.samples import (
    TableProfile,
    group_files_by_name,
    has_token,
    infer_participant_pattern,
    merge_paths_to_pattern,
    read_table_sample,
)
from stresspipe.errors import UserError
from stresspipe.io.discovery import DataDirectory, FileEntry

_MAX_CANDIDATE_TABLE_COUNT, _MAX_ITEM_COUNT, _MAX_BEIWE_FILE_COUNT = 300, 40, 200
_MAX_LISTED_CANDIDATE_COUNT = 5
_MARKER_COLUMNS_BY_APP = {
    "mpath": {"timeStampStart"},
    "qualtrics": {"RecordedDate", "ResponseId"},
    "redcap": {"redcap_repeat_instrument", "redcap_event_name"},
}
_PROMPT_TOKENS = r"sent|scheduled|prompt\w*|notif\w+|issued"
_BEEP_TOKENS = r"(beep|prompt|signal|occasion|ping)(no|nr|num|number)?"


@dataclass
class ResponseDraft:
    """The draft fields for the response table, with its files, its profile and its participant ids."""

    fields: list[DraftField]
    entries: list[FileEntry]
    profile: TableProfile
    participant_ids: set[str]


def guess_response_table(directory: DataDirectory, tables: list[FileEntry]) -> ResponseDraft | None:
    """Select the response table among `tables`, and draft its fields.

    Return None if no table has both a time column and a candidate response column.
    """
    if beiwe_files := [entry for entry in tables if re.search(r"/survey_(answers|timings)/", entry.prefix)]:
        return _draft_beiwe_responses(beiwe_files)
    groups = sorted(group_files_by_name(tables), key=lambda group: not is_questionnaire_path(group[0].relative_path))
    candidates = list(filter(None, map(_find_response_candidate, islice(groups, _MAX_CANDIDATE_TABLE_COUNT))))
    if not candidates:
        return None
    best = min(candidates, key=_rank_candidate)
    entries, participant_column = best.entries, best.profile.guess_participant_column()
    if not participant_column:
        # Files that are named after their participants are in separate groups.
        entries = [entry for other in candidates if _is_same_table(best, other) for entry in other.entries]
    profile = TableProfile(read_table_sample(entries, all_rows=True))
    paths = [entry.relative_path for entry in entries]
    if not participant_column and len(paths) == 1:
        participant_column = _guess_unnamed_participant_column(profile, best)
    # The Qualtrics format has a default participant column.
    has_id_column = participant_column or _detect_app(profile) == "qualtrics"
    pattern = merge_paths_to_pattern(paths) if has_id_column else infer_participant_pattern(paths)
    participant_ids = (
        set(profile.frame[participant_column].dropna())
        if participant_column
        else set(filter(None, directory.find_tables([pattern])))
    )
    fields = [DraftField("files", pattern, "the table that most resembles EMA responses")]
    return ResponseDraft(
        [*fields, *_draft_response_fields(profile, best, participant_column)], entries, profile, participant_ids
    )


class _ResponseCandidate(NamedTuple):
    """A table that could contain the responses, with its best response `column` and that column's `rank`.

    For a long-format table, `where` selects the rows of the item.
    """

    rank: int
    column: str
    entries: list[FileEntry]
    profile: TableProfile
    where: dict[str, str]


def _find_response_candidate(entries: list[FileEntry]) -> _ResponseCandidate | None:
    """Find the best response column in a sample of `entries`. Return None if there is none, or no time column."""
    profile = TableProfile(read_table_sample(entries))
    app = _detect_app(profile)
    ranked_columns = rank_response_columns(profile, entries[0].relative_path, bool(app))
    if not ranked_columns or not (app or _guess_time_columns(profile, ranked_columns[0][1])):
        return None
    rank, column = ranked_columns[0]
    if rank > MAX_STRESS_RANK:
        # A long-format table has one row per item, with the item's name in a column.
        item_columns = [name for name in profile.frame if has_token(name, "item|question|variable") and name != column]
        items = [
            (rank_response_name(item), name, item)
            for name in item_columns
            for item in profile.frame[name].dropna().unique()
        ]
        if items and min(items)[0] <= MAX_STRESS_RANK:
            rank, name, item = min(items)
            return _ResponseCandidate(rank, column, entries, profile, {name: item})
    return _ResponseCandidate(rank, column, entries, profile, {})


def _rank_candidate(candidate: _ResponseCandidate) -> tuple[int, ...]:
    """Return a sort key for `candidate`; lower is better.

    `anxious` in a questionnaire ranks before `stress` in a table of unknown origin.
    """
    path = candidate.entries[0].relative_path
    is_questionnaire = bool(_detect_app(candidate.profile)) or is_questionnaire_path(path)
    has_stress_name = candidate.rank <= MAX_STRESS_RANK
    return (
        not has_stress_name,
        not is_questionnaire,
        candidate.rank,
        not has_token(path, "stress"),
        -len(candidate.profile.frame),
    )


def _is_same_table(first: _ResponseCandidate, second: _ResponseCandidate) -> bool:
    """Return whether both candidates have the same directory depth and the same columns."""
    depths = {candidate.entries[0].prefix.count("/") for candidate in (first, second)}
    return len(depths) == 1 and list(first.profile.frame) == list(second.profile.frame)


def _detect_app(profile: TableProfile) -> str | None:
    """Detect from the columns which EMA or survey app exported the table. Return its `format` name, or None."""
    column_names = set(profile.frame)
    if {"V1", "V10"} <= column_names and profile.frame["V1"].str.startswith("R_").any():
        return "qualtrics"  # The legacy layout, whose response ids start with R_.
    return next((app for app, columns in _MARKER_COLUMNS_BY_APP.items() if columns & column_names), None)


def _guess_unnamed_participant_column(profile: TableProfile, candidate: _ResponseCandidate) -> str | None:
    """Return the first column if it has repeated values and no other role."""
    name = str(profile.frame.columns[0])
    has_role = name in (candidate.column, *candidate.where, *_guess_time_columns(profile, candidate.column).values())
    has_role = has_role or name in profile.date_columns or _detect_app(profile) in ("mpath", "qualtrics")
    return name if not has_role and profile.frame[name].duplicated().any() else None


def _guess_time_columns(profile: TableProfile, response_column: str) -> dict[str, str]:
    """Guess the time keys of `columns`, such as `time`, `prompt`, `day` and `beep`. Return {} if there is none."""
    frame = profile.frame

    def rank_time_column(name: str) -> tuple[bool, float]:
        # Prefer a column that is not a prompt time, and that is missing in the same rows as the response.
        mismatch_fraction = (frame[name].notna() != frame[response_column].notna()).mean()
        return has_token(name, _PROMPT_TOKENS), round(mismatch_fraction, 2) * bool(frame[name].isna().any())

    columns_by_lowercase = {name.casefold(): name for name in profile.timestamp_columns}
    if columns_by_lowercase.keys() == {"start", "end"} and profile.frame[response_column].nunique() <= 2:
        return columns_by_lowercase
    if profile.timestamp_columns:
        time = min(profile.timestamp_columns, key=rank_time_column)
        prompt_columns = [
            name for name in profile.timestamp_columns if name != time and has_token(name, _PROMPT_TOKENS)
        ]
        return {"time": time} | ({"prompt": prompt_columns[0]} if prompt_columns else {})
    date = min(profile.date_columns, key=rank_time_column, default=None)
    if date and profile.time_of_day_columns:
        return {"date": date, "time": min(profile.time_of_day_columns, key=rank_time_column)}
    day = date or next(
        (name for name in profile.numeric_values if has_token(name, r"(study)?day(no|nr|num|number)?")), None
    )
    beep = next((name for name in profile.numeric_values if has_token(name, _BEEP_TOKENS)), None)
    if day and beep:
        return {"day": day, "beep": beep}
    return {"time": date} if date else {"day": day} if day else {}


def _draft_response_fields(
    profile: TableProfile, candidate: _ResponseCandidate, participant_column: str | None
) -> list[DraftField]:
    """Draft the format, time zone, scale and `columns` fields of the response table."""
    frame, app = profile.frame, _detect_app(profile)
    fields = [DraftField("format", app, "from the column names")] if app else []
    for name, item in candidate.where.items():
        fields.append(DraftField("where", {name: item}, "the table is in long format, with one row per item"))
        frame = frame[frame[name] == item]
    ranked_columns = rank_response_columns(profile, "", is_from_app=True)
    aliases = _find_response_aliases(
        frame, candidate.column, [name for rank, name in ranked_columns if rank == candidate.rank == 0]
    )
    responses = frame[aliases].bfill(axis=1).iloc[:, 0]
    # The presets of these formats define their time columns.
    time_columns = {} if app in ("mpath", "qualtrics") else _guess_time_columns(profile, candidate.column)
    if "time" in time_columns:
        if profile.timezone_column:
            fields.append(
                DraftField("timezone_column", profile.timezone_column, "it contains time zones or UTC offsets")
            )
        if has_token(time_columns["time"], "utc|gmt"):
            fields.append(DraftField("files_timezone", "UTC", "from the name of the time column"))
        if not app and (frame[time_columns["time"]].isna() & responses.isna()).any():
            fields.append(DraftField("other_forms", True, "some rows have neither a time nor a response"))
    scale_fields = guess_scale(list(responses.dropna().unique()), responses.count())
    columns = ({"participant": participant_column} if participant_column else {}) | time_columns
    fields += [
        *scale_fields,
        *(DraftField(key, name, "from its name and values", "columns") for key, name in columns.items()),
    ]
    used_columns = {*aliases, *columns.values(), *candidate.where}
    reason = "from its name and values" if candidate.rank <= MAX_STRESS_RANK else "no column is named after stress"
    if alternatives := [name for _, name in ranked_columns if name not in used_columns][:_MAX_LISTED_CANDIDATE_COUNT]:
        reason += f". Other candidates: {', '.join(alternatives)}"
    fields.append(DraftField("stress", "|".join(aliases), reason, "columns"))
    # An app's numeric metadata columns could be mistaken for items.
    item_candidates = [] if app else [name for name in profile.measurement_columns if name not in used_columns]
    if items := _guess_item_columns(frame[item_candidates], scale_fields[0].value):
        fields.append(DraftField("items", items, "other columns on the same scale", "columns"))
    return fields


def _find_response_aliases(frame: pd.DataFrame, response_column: str, names: list[str]) -> list[str]:
    """Find the columns that record the same item in different forms: at most one is non-missing in each row."""
    aliases = [response_column]
    for name in names:
        if name != response_column and frame[[*aliases, name]].count(axis=1).max() == 1:
            aliases.append(name)
    return aliases


def _guess_item_columns(frame: pd.DataFrame, scale: str | list[str]) -> list[str]:
    """Guess the other EMA items: the columns with more than two distinct values, all on the response `scale`."""
    values_by_column = {name: list(frame[name].dropna().unique()) for name in frame}
    with suppress(UserError):
        parsed_scale = Scale.parse(scale)
        levels_by_column = {
            name: parsed_scale.convert_to_levels(values, interpolate=False)
            for name, values in values_by_column.items()
            if len(values) > 2
        }
        return [name for name, levels in levels_by_column.items() if np.isfinite(levels).all()][:_MAX_ITEM_COUNT]
    return []


def _draft_beiwe_responses(entries: list[FileEntry]) -> ResponseDraft:
    """Draft the fields for Beiwe survey files, which state each question's text and response options."""
    response_files = [entry for entry in entries if "/survey_answers/" in entry.prefix] or entries
    frame = read_table_sample(response_files[:: len(response_files) // _MAX_BEIWE_FILE_COUNT + 1], all_rows=True)
    questions = frame.reindex(columns=["question text", "question answer options"]).dropna().drop_duplicates()
    text, options = min(
        questions.to_numpy().tolist(), key=lambda row: rank_response_name(row[0]), default=("CHANGE", "")
    )
    bounds = re.fullmatch(r"min = (-?\d+); max = (-?\d+)", options)
    scale = f"{bounds[1]}..{bounds[2]}" if bounds else [option.strip() for option in options.strip("[]").split(";")]
    fields = [
        DraftField("format", "beiwe"),
        DraftField("scale", scale, "the question's response options, which must be in ascending order"),
        DraftField("stress", text, "from the question texts", "columns"),
    ]
    participant_ids = {entry.prefix.partition("/survey_")[0].rpartition("/")[2] for entry in entries}
    return ResponseDraft(fields, entries, TableProfile(pd.DataFrame()), participant_ids)
