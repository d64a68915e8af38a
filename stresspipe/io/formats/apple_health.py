"""A streaming reader of Apple Health's export.xml, which is not always well-formed.

Expat parses the file. Where it rejects a tag, that tag alone is parsed leniently and a new parser resumes after it,
so a well-formed file costs nothing extra.
"""

import html
import re
from array import array
from collections.abc import Callable, Iterator
from typing import IO, ClassVar
from xml.parsers import expat

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from stresspipe.factor import Factor

_MAX_DEPTH, _MAX_ELEMENT_BYTES = 10_000, 2**20
_XML_CHUNK_BYTES = 2**16
_OVER_LIMIT_MESSAGE = f"its XML is over the limit of {_MAX_DEPTH:,} levels, or of 1 MB in one element."
_ROOT_TAG = b"<HealthData"
# How many unescaped `<` are tried, going backward, as the start of a malformed tag.
_MAX_TAG_CANDIDATE_COUNT = 64
# Apple's element names are capitalised, which distinguishes a tag from an unescaped `<` in a value.
_UP_TO_LAST_TAG = re.compile(rb".*>[\x00- ]*+(?=</?[A-Z])", re.DOTALL)
_MARKUP = re.compile(rb'[<="]')
_WHITESPACE_AND_CONTROL_BYTES = bytes(range(ord(" ") + 1))
_TAG = re.compile(rb"</?([A-Z]\w*+)([ \t\r\n].*?[\"'])??[\x00- ]*+/?>(?=[\x00- ]*+(?:<|\Z))", re.DOTALL)
# iOS 8 writes attribute names that contain spaces.
_ATTRIBUTE = re.compile(r"""\b(\w{1,64})=(["'])(.*?)\2(?=\s++[\w :.-]{1,64}=["']|\s*+\Z)""", re.DOTALL)
_FORBIDDEN_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Signs that a part of the file was overwritten or lost: a run of NULs, or a record within a tag.
_CORRUPTION = re.compile(rb"\x00{8}|.<Record\s", re.DOTALL)
_ESSENTIAL_ATTRIBUTES = ("type", "unit", "value", "startDate", "endDate")
_CHARACTER_ERRORS = {
    expat.errors.codes[message]
    for message in (expat.errors.XML_ERROR_INVALID_TOKEN, expat.errors.XML_ERROR_BAD_CHAR_REF)
}
type _ElementHandler = Callable[[str, dict[str, str]], None]

_QUANTITY_PREFIX = "HKQuantityTypeIdentifier"
_SLEEP_TYPE = "HKCategoryTypeIdentifierSleepAnalysis"
_TYPE_PREFIX = re.compile(r"^HK(\w*?TypeIdentifier|DataType)")
_TO_PER_MINUTE = {"count/min": 1.0, "count/s": 60}
_TO_METRES = {"m": 1, "cm": 0.01, "km": 1000, "ft": 0.3048, "yd": 0.9144, "mi": 1609.344}
# In HealthKit, `Cal` is the large calorie and `cal` the small one.
_TO_KILOCALORIES = {"kcal": 1, "Cal": 1, "cal": 0.001, "kJ": 1 / 4.184, "J": 1 / 4184}
# For each record type: the quantity's name, and the conversion factor from each of its units.
_QUANTITY_BY_RECORD_TYPE: dict[str, tuple[str, dict[str, float]]] = {
    f"{_QUANTITY_PREFIX}HeartRate": ("heart_rate", _TO_PER_MINUTE),
    f"{_QUANTITY_PREFIX}RestingHeartRate": ("resting_heart_rate", _TO_PER_MINUTE),
    f"{_QUANTITY_PREFIX}HeartRateVariabilitySDNN": ("sdnn", {"ms": 1, "s": 1000}),
    f"{_QUANTITY_PREFIX}OxygenSaturation": ("oxygen", {"%": 100}),
    f"{_QUANTITY_PREFIX}StepCount": ("steps", {"count": 1}),
    f"{_QUANTITY_PREFIX}DistanceWalkingRunning": ("distance", _TO_METRES),
    f"{_QUANTITY_PREFIX}ActiveEnergyBurned": ("active_energy", _TO_KILOCALORIES),
    _SLEEP_TYPE: ("sleep", {}),
}
_QUANTITY_NAMES = [name for name, _ in _QUANTITY_BY_RECORD_TYPE.values()]
_MAX_RECORD_COUNT = 50_000_000
_RECORD_BATCH_SIZE = 100_000


class AppleHealth(Factor):
    """Reader of Apple Health's export.xml. Any other XML file, such as the clinical export, gives an empty table.

    The table has the columns `quantity`, `start` and `end` (Unix milliseconds), `value` and `source` (an integer code
    for the device or app). Its `attrs["unread_quantities"]` lists the file's unsupported record types.
    """

    piece_bytes: ClassVar[int] = _XML_CHUNK_BYTES

    def read(self, name: str, file: IO[bytes]) -> pd.DataFrame:
        records = _RecordAccumulator()
        try:
            if not _parse_export(file, records.add_element):
                return pd.DataFrame()
        except KeyError as error:
            raise ValueError(f"a record lacks the attribute {error}.") from error
        frame = records.to_frame()
        frame.attrs["unread_quantities"] = sorted({_TYPE_PREFIX.sub("", name) for name in records.unread_types})
        return frame


class _RecordAccumulator:
    """Accumulates records in typed arrays, at a few bytes each."""

    def __init__(self) -> None:
        self._quantity_codes, self._source_codes, self._values = array("b"), array("i"), array("d")
        self._code_by_source: dict[str, int] = {}
        self._timestamp_texts: list[str] = []
        self._timestamp_batches: list[np.ndarray] = []
        self.unread_types: set[str] = set()

    def add_element(self, element: str, attributes: dict[str, str]) -> None:
        """Append the element if it is a record of a supported quantity. Sleep records must have an asleep value."""
        if element != "Record":
            return
        if (quantity := _QUANTITY_BY_RECORD_TYPE.get(record_type := attributes["type"])) is None:
            self.unread_types.add(record_type)
            return
        name, unit_factors = quantity
        if not unit_factors and "Asleep" not in attributes["value"]:
            return
        if unit_factors and attributes["unit"] not in unit_factors:
            raise ValueError(
                f"it gives {name} in the unknown unit '{attributes['unit']}'. Expected one of {list(unit_factors)}."
            )
        # The DTD makes `value` optional.
        self._values.append(
            float(attributes.get("value") or "nan") * unit_factors[attributes["unit"]] if unit_factors else 1
        )
        self._quantity_codes.append(_QUANTITY_NAMES.index(name))
        self._source_codes.append(self._code_by_source.setdefault(attributes["sourceName"], len(self._code_by_source)))
        self._timestamp_texts += attributes["startDate"], attributes["endDate"]
        if len(self._timestamp_texts) >= 2 * _RECORD_BATCH_SIZE:
            self._convert_times()

    def to_frame(self) -> pd.DataFrame:
        self._convert_times()
        start, end = np.concatenate(self._timestamp_batches).reshape(-1, 2).T
        quantity = pd.Categorical.from_codes(np.array(self._quantity_codes, dtype=np.int8), _QUANTITY_NAMES)
        columns = {"start": start, "end": end, "value": np.array(self._values), "source": np.array(self._source_codes)}
        return pd.DataFrame({"quantity": quantity, **columns})

    def _convert_times(self) -> None:
        """Convert the pending timestamp strings to Unix milliseconds.

        Their UTC offset is that of the day of export, so it does not indicate the participant's local time.
        """
        if len(self._values) > _MAX_RECORD_COUNT:
            raise ValueError(f"it is over the limit of {_MAX_RECORD_COUNT:,} records.")
        iso_texts = compute.replace_substring_regex(pa.array(self._timestamp_texts, pa.string()), " ([+-])", r"\1")
        self._timestamp_batches.append(iso_texts.cast(pa.timestamp("ms", "UTC")).cast(pa.int64()).to_numpy())
        self._timestamp_texts = []


def _parse_export(file: IO[bytes], handle_element: _ElementHandler) -> bool:
    """Call `handle_element` with each element's name and attributes. Return False if `file` is other XML."""
    head = file.read(_MAX_ELEMENT_BYTES)
    if _ROOT_TAG not in head:
        return False
    parser = _RecoveringParser(handle_element)
    # Some releases of iOS write a malformed DTD. Omitting it also leaves no entity to expand.
    for chunk in _split_at_tags(head[head.index(_ROOT_TAG) :], file):
        parser.parse_chunk(chunk)
    parser.parse_chunk(b"", is_final=True)
    return True


def _split_at_tags(buffer: bytes, file: IO[bytes]) -> Iterator[bytes]:
    """Yield `buffer` and the rest of `file` in chunks that end at tag boundaries."""
    while block := file.read(_XML_CHUNK_BYTES):
        if complete := _UP_TO_LAST_TAG.match(buffer):
            yield complete[0]
            buffer = buffer[complete.end() :]
        if len(buffer) > _MAX_ELEMENT_BYTES:
            raise ValueError(_OVER_LIMIT_MESSAGE)
        buffer += block
    yield buffer


class _RecoveringParser:
    """An Expat parser that restarts after a malformed tag or an invalid character."""

    def __init__(self, handle_element: _ElementHandler) -> None:
        self._handle_element = handle_element
        self._has_recovered = False
        self._create_parser(b"")

    def parse_chunk(self, chunk: bytes, is_final: bool = False) -> None:
        """Parse the next chunk. Raise ValueError if it is corrupt or nested deeper than `_MAX_DEPTH`."""
        offset = 0
        while True:
            try:
                self._parser.Parse(memoryview(chunk)[offset:], is_final)
                break
            except expat.ExpatError as error:
                resume_offset = self._skip_error(chunk, offset, error.code) if chunk else None
                if resume_offset is None:
                    reason = expat.ErrorString(error.code)
                    raise ValueError(f"it is not a complete Apple Health export ({reason}).") from None
                offset, self._has_recovered = resume_offset, True
                self._create_parser(_ROOT_TAG + b">")
        self._byte_count += len(chunk) - offset
        self._depth += chunk.count(b"<", offset) - 2 * chunk.count(b"</", offset) - chunk.count(b"/>", offset)
        if self._depth > _MAX_DEPTH:
            raise ValueError(_OVER_LIMIT_MESSAGE)

    def _create_parser(self, prefix: bytes) -> None:
        self._parser = expat.ParserCreate("utf-8")
        self._parser.SetReparseDeferralEnabled(False)
        self._parser.Parse(prefix)
        self._parser.StartElementHandler = self._handle_element
        self._byte_count, self._depth = len(prefix), 0

    def _skip_error(self, chunk: bytes, offset: int, error_code: int) -> int | None:
        """Handle the malformed tag or text, and return the offset after it. Return None if the file is corrupt."""
        error_offset = offset + self._parser.ErrorByteIndex - self._byte_count
        message = expat.ErrorString(error_code)
        # A new parser does not know the open elements, so it rejects their end tags.
        is_mismatch = message == expat.errors.XML_ERROR_TAG_MISMATCH
        if error_offset < offset or (is_mismatch and not self._has_recovered):
            return None
        if message == expat.errors.XML_ERROR_JUNK_AFTER_DOC_ELEMENT:
            return None
        text_start = max(chunk.rfind(b">", offset, error_offset), offset)
        text_end = index if (index := chunk.find(b"<", error_offset + 1)) >= 0 else len(chunk)
        if not _MARKUP.search(chunk, text_start, text_end):
            is_invalid_character = error_code in _CHARACTER_ERRORS and not _CORRUPTION.search(
                chunk, text_start, text_end
            )
            return text_end if is_invalid_character else None
        tag = _find_enclosing_tag(chunk, offset, error_offset)
        if tag is None or _CORRUPTION.search(tag[0]):
            return None
        if tag[1] == b"Record" and tag[2]:
            self._handle_element("Record", _parse_attributes(tag[2]))
        return tag.end()


def _find_enclosing_tag(chunk: bytes, offset: int, error_offset: int) -> re.Match[bytes] | None:
    """Search backward, as far as `offset`, for the tag that contains the byte at `error_offset`."""
    start = error_offset + 1
    for _ in range(_MAX_TAG_CANDIDATE_COUNT):
        if (start := chunk.rfind(b"<", offset, start)) < 0:
            return None
        preceding_byte = chunk[max(start - 256, offset) : start].rstrip(_WHITESPACE_AND_CONTROL_BYTES)[-1:]
        if preceding_byte in (b"", b">") and (tag := _TAG.match(chunk, start)):
            return tag if tag.end() > error_offset else None
    return None


def _parse_attributes(source: bytes) -> dict[str, str]:
    """Parse a record's attributes, without the characters that XML forbids."""
    attributes: dict[str, str] = {}
    for name, _, escaped in _ATTRIBUTE.findall(_FORBIDDEN_CHARACTERS.sub("", source.decode(errors="replace"))):
        value = _FORBIDDEN_CHARACTERS.sub("", html.unescape(escaped))
        if attributes.setdefault(name, value) != value and name in _ESSENTIAL_ATTRIBUTES:
            raise ValueError(f"a record has two values of {name}: '{attributes[name][:60]}' and '{value[:60]}'.")
    return attributes
