"""RAPIDS feature tables give one stream for each segment type, available at each segment's end."""

import pandas as pd
import pytest

from stresspipe.steps.features.extraction import Features
from tests.io.helpers import open_written_export
from tests.support import synthetic_exports
from tests.support.helpers import open_study
from tests.support.study_files import open_diary, write_files

SECOND, HOUR, DAY = (pd.Timedelta(1, unit) for unit in ("s", "h", "D"))
MIDNIGHT = pd.Timestamp("2025-10-06")


def read_streams(directory, segments):
    """Write (label, start, stop) for two participants, with the row number as the feature."""
    table = pd.DataFrame(segments, columns=["local_segment_label", "local_segment_start_datetime", "stop"])
    table = table.assign(local_segment_end_datetime=table.pop("stop") - SECOND, calls_count=range(len(table)))
    (directory / "features").mkdir()
    pd.concat([table.assign(pid="r1"), table.assign(pid="r2")]).to_csv(directory / "features/all.csv", index=False)
    (directory / "diary.csv").write_text("participant,time,stress\nr1,2025-10-20 12:00,2\n")
    export = "exports: {it: {format: rapids, files: features}}"
    (directory / "study.yaml").write_text(f"timezone: UTC\nfiles: diary.csv\n{export}")
    streams = open_study("data=study", f"data.path={directory}").person("r1").streams
    return {name.rpartition(":")[2]: stream for name, stream in streams.items()}


@pytest.mark.parametrize("numbers", [(1, 2, 3), (9, 10, 123), (9999, 10000, 1759700000), (1, 2, 1, 2), (7,)])
def test_numbered_event_segments_form_one_stream(tmp_path, numbers):
    stops = [MIDNIGHT + 9.25 * HOUR * index for index in range(1, len(numbers) + 1)]
    segments = [(f"ema{number}", stop - HOUR, stop) for number, stop in zip(numbers, stops, strict=True)]
    streams = read_streams(tmp_path, segments)
    assert {name: list(stream.values) for name, stream in streams.items()} == {"ema": list(range(len(numbers)))}
    assert list(streams["ema"].times) == [stop.value // 10**6 - 1 for stop in stops]


@pytest.mark.parametrize("day_count", [1, 3])
@pytest.mark.parametrize("lengths", [{"last7": 7 * DAY, "last14": 14 * DAY}, {"min1440": DAY, "min2880": 2 * DAY}])
def test_periodic_segments_with_a_common_end_stay_distinct(tmp_path, lengths, day_count):
    stops = pd.date_range(MIDNIGHT, periods=day_count)
    streams = read_streams(tmp_path, [(label, stop - lengths[label], stop) for stop in stops for label in lengths])
    assert [list(streams[label].values) for label in lengths] == [
        list(range(index, 2 * day_count, 2)) for index in (0, 1)
    ]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(("shift1", "shift2"), {"shift1", "shift2"}), (("hours120000", "hours120001"), {"hours12"})],
)
def test_only_frequency_segments_merge_among_daily_segments(tmp_path, labels, expected):
    starts = pd.date_range(MIDNIGHT, periods=4, freq="12h")
    segments = [(label, start, start + 12 * HOUR) for label, start in zip(labels * 2, starts, strict=True)]
    assert set(read_streams(tmp_path, segments)) == expected


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_spreadsheet_resaved_table_is_read(tmp_path, separator):
    rows = [f"ema{day};2025-10-0{day} 0{day}:59:59;{day},5;com.app;r1" for day in (6, 7)]
    header = "LOCAL_SEGMENT_LABEL; local_segment_end_datetime ;sleepHours;top_app;PID"
    write_files(tmp_path, {"features/all.csv": "\n".join([header, *rows]).replace(";", separator)})
    exports = {"it": {"format": "rapids", "files": "features"}}
    study = open_diary(tmp_path, "participant,time,stress\nr1,2025-10-20 12:00,2\n", exports=exports)
    streams = study.person("r1").streams
    assert {name: list(stream.values) for name, stream in streams.items()} == {"it.features.sleepHours:ema": [6.5, 7.5]}


def test_precomputed_features_are_available_unchanged_at_segment_end(tmp_path):
    def extract_features(write):
        study = open_written_export(tmp_path / write.__name__, write)
        table = Features().extract(study, study.reports).filter(like="it.")
        return {name.split(":")[-1].split("#")[0]: list(column) for name, column in table.items()}

    assert extract_features(synthetic_exports.write_rapids) == {
        "night": [600, 600, 601, 601],
        "morning": [1200] * 4,
        "allday": [2400] * 4,
    }
    assert extract_features(synthetic_exports.write_native_rapids) == {"morning": [1200] * 4, "daily": [2400] * 4}
