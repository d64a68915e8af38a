"""Drafting a study.yaml for a directory that has none.

`draft_description` infers the keys from the files, and then test-reads the study with them. `samples` profiles the
tables, `responses` selects the EMA table, `response_scale` ranks its columns and infers the scale, `sensors` proposes
sensor sources from the other files, and `document` renders the YAML.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from stresspipe.data.spec import describe
from stresspipe.data.spec_template.document import DraftField, build_description, render_comment, render_fields
from stresspipe.data.spec_template.responses import guess_response_table
from stresspipe.data.spec_template.samples import (
    ParticipantMarker,
    TableProfile,
    guess_participant_timezones,
    guess_timezone,
    is_table_file,
    read_table_sample,
)
from stresspipe.data.spec_template.sensors import find_exports, group_tables_by_pattern, propose_export, propose_sensors
from stresspipe.data.study import Study
from stresspipe.errors import UserError
from stresspipe.io.discovery import DataDirectory, FileEntry
from stresspipe.io.headers import MissingColumnError
from stresspipe.utils.cache import Cache
from stresspipe.utils.parallel import ExecutionContext

_NO_RESPONSES_NOTE = "No table of EMA responses was found. A device's stress score is sensor data, not a self-report."
_VENDOR_ROOT = re.compile(r"(?:.*/)?(?:Takeout|apple_health_export|participant_data)/")
_MAX_SENSOR_TABLE_COUNT, _MAX_LISTED_UNUSED_COUNT, _EXPORT_TRIAL_PARTICIPANT_COUNT = 60, 10, 3


def draft_description(root: Path, ignore: Sequence[str] = ()) -> str:
    """Draft a study.yaml from the files in a directory.

    Parameters
    ----------
    root : Path
        The data directory.
    ignore : sequence of str
        Patterns of the files to skip, as for `data.ignore`.

    Returns
    -------
    str
        YAML in which a GUESS comment marks each inferred value. A sensor that fails to read is commented out.
    """
    directory = DataDirectory(root, ignore)
    exports = find_exports(directory)
    export_entries = {entry for entries in exports.values() for entry in entries}
    tables = [entry for entry in directory.find_entries("*") if is_table_file(entry) and entry not in export_entries]
    responses = guess_response_table(directory, tables)
    participant_ids = responses.participant_ids if responses else _list_directory_names(tables)
    marker = ParticipantMarker(participant_ids)
    export_fields = [propose_export(name, entries, marker) for name, entries in exports.items()]
    used_entries = set(responses.entries if responses else ()) | _find_export_siblings(export_entries, tables)
    sensor_fields, profiles, unused_patterns = _propose_sensor_fields(
        directory, [entry for entry in tables if entry not in used_entries], marker, participant_ids
    )
    timezone, reason = guess_timezone([responses.profile, *profiles] if responses else profiles)
    fields = [DraftField("timezone", timezone, reason)]
    if ignore:
        fields.append(DraftField("ignore", list(ignore)))
    if responses and (timezones := guess_participant_timezones(responses.profile, timezone)):
        fields.append(DraftField("timezones", timezones, "from the time zone abbreviations in their timestamps"))
    fields += responses.fields if responses else [DraftField("files", "CHANGE")]
    notes = [f"A draft of study.yaml for {root.absolute().name}. Check each line that is marked GUESS."]
    if not responses:
        notes += [_NO_RESPONSES_NOTE, "Add such a table, or name it in place of CHANGE and add `columns` and `scale`."]
    elif error := _validate_draft(root, fields, export_fields + sensor_fields):
        notes.append(f"This draft needs an edit before it runs: {error}")
    lines = [*map(render_comment, notes), *render_fields([*fields, *export_fields, *sensor_fields])]
    if unused_patterns:
        listing = ", ".join(unused_patterns[:_MAX_LISTED_UNUSED_COUNT])
        lines.append(render_comment(f"Tables that this draft does not use ({len(unused_patterns)}): {listing}"))
    return "\n".join(lines)


def _list_directory_names(tables: list[FileEntry]) -> set[str]:
    """List the names of the directories that contain `tables`, as participant ids for a study without responses."""
    return {entry.prefix.split("/")[-2] for entry in tables if entry.prefix}


def _find_export_siblings(export_entries: set[FileEntry], tables: list[FileEntry]) -> set[FileEntry]:
    """Find all tables under the vendor root of an export. A Google Takeout has hundreds that no format reads."""
    roots = set(map(_find_vendor_root, {entry.prefix for entry in export_entries})) - {None}
    return {entry for entry in tables if _find_vendor_root(entry.prefix) in roots}


def _find_vendor_root(prefix: str) -> str | None:
    """Return `prefix` up to the top directory of a vendor's export, or None if it has none."""
    match = _VENDOR_ROOT.match(prefix)
    return match[0] if match else None


def _propose_sensor_fields(
    directory: DataDirectory, tables: list[FileEntry], marker: ParticipantMarker, participant_ids: set[str]
) -> tuple[list[DraftField], list[TableProfile], list[str]]:
    """Propose sensors for `tables`. Return their fields, their tables' profiles, and the unused tables' patterns."""
    fields_by_name: dict[str, DraftField] = {}
    profiles, unused_patterns, matched_entries = list[TableProfile](), list[str](), set[FileEntry]()
    for pattern, entries in group_tables_by_pattern(tables, marker).items():
        # A pattern also matches the files of participants who gave no response.
        if matched_entries.issuperset(entries):
            continue
        matched_entries.update(directory.find_entries(pattern) if "{participant}" in pattern else ())
        profile = TableProfile(
            read_table_sample(entries if len(profiles) + len(unused_patterns) < _MAX_SENSOR_TABLE_COUNT else [])
        )
        sensors = propose_sensors(pattern, profile, participant_ids)
        for name, sensor in sensors.items():
            unique_name = f"{name}_{len(fields_by_name)}" if name in fields_by_name else name
            fields_by_name[unique_name] = DraftField(unique_name, sensor, "from the column names and values", "sensors")
        if sensors:
            profiles.append(profile)
        else:
            unused_patterns.append(pattern)
    return list(fields_by_name.values()), profiles, unused_patterns


def _validate_draft(root: Path, fields: list[DraftField], sources: list[DraftField]) -> UserError | None:
    """Read the responses with `fields`, then each of `sources`. Return the error from the responses, if any.

    In place, set `skip_files_without_columns` where a column is missing, and the `error` of each source that fails.
    """
    with Cache().ensure_directory() as cache:

        def find_read_error(*extra_fields: DraftField, participant_count: int | None = None) -> UserError | None:
            try:
                study = Study(
                    describe(build_description([*fields, *extra_fields]) | {"path": str(root)}), ExecutionContext(cache)
                )
                for participant in study.people[:participant_count] if extra_fields else ():
                    study.person(participant).streams  # noqa: B018
            except UserError as error:
                return error
            return None

        if isinstance(error := find_read_error(), MissingColumnError):
            fields.insert(1, DraftField("skip_files_without_columns", True, "some files lack the response column"))
            error = find_read_error()
        for source in () if error else sources:
            # An export is large and its format defines its columns, so reading a few participants suffices.
            is_export = source.group == "exports"
            source_error = find_read_error(
                source, participant_count=_EXPORT_TRIAL_PARTICIPANT_COUNT if is_export else None
            )
            if isinstance(source_error, MissingColumnError) and not is_export:
                source.value["skip_files_without_columns"] = True
                source_error = find_read_error(source)
            source.error = source_error
    return error
