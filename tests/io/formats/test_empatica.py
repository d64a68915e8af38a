"""Empatica E4 and EmbracePlus files."""

import numpy as np
import pytest

from tests.io.helpers import open_directory, open_written_export, read_export_streams
from tests.support import synthetic_exports
from tests.support.synthetic_exports import SESSION, to_unix_ms


@pytest.mark.parametrize("write", [synthetic_exports.write_empatica_e4, synthetic_exports.write_embraceplus])
def test_e4_and_embraceplus_give_equal_streams(write, tmp_path):
    streams = read_export_streams(tmp_path, write)
    assert list(streams["it.eda"].times) == list(to_unix_ms([SESSION]) + 250 * np.arange(len(synthetic_exports.EDA)))
    assert set(streams["it.beats.ms"].values) == {750}
    assert np.median(streams["it.pulse.ms"].values) == pytest.approx(750)
    assert set(streams["it.acceleration.z"].values) == {1}
    assert streams["it.temperature.celsius"].values[0] == 32


def test_e4_file_may_hold_several_sessions_with_epoch_or_date_start(tmp_path):
    open_written_export(tmp_path, synthetic_exports.write_empatica_e4)
    sessions = "946684800.0\n1.0\n99\n2024-03-31 09:30:00\n1.0\n60\n61\n1711880000.0\n2.0\n70\n71\n"
    (tmp_path / "ann" / "HR.csv").write_text(sessions)
    (tmp_path / "ann" / "IBI.csv").write_text("")
    streams = open_directory(tmp_path).person("ann").streams
    assert list(streams["it.heart_rate.bpm"].values) == [60, 61, 70, 71]
    assert list(streams["it.heart_rate.bpm"].times / 1000 - SESSION.timestamp()) == [0, 1, 2600, 2600.5]
    assert not len(streams["it.beats.ms"].times)
