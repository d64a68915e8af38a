"""Responses that are pure noise score at chance in every format, although each sensor reacts to them afterwards."""

import pytest

from stresspipe.io.formats.presets import list_format_names
from tests.support.helpers import evaluate, open_study
from tests.support.noise_studies import APP_WRITERS, DAY_COUNT, EXPORT_WRITERS, PARTICIPANT_COUNT, write_noise_study

# Three standard errors of the AUC of 300 responses.
AUC_TOLERANCE = 0.1
EXPECTED_SENSOR_COUNTS = {
    "empatica_e4": 3,
    "embraceplus": 3,
    "fitbit_json": 4,
    "fitbit_csv": 5,
    "labfront": 4,
    "apple_health": 3,
    "aware": 4,
}


def evaluate_best(directory):
    data = ("data=study", f"data.path={directory}")
    study = open_study(*data)
    return study, evaluate("experiment=best", "split=group_kfold", *data, study=study)


@pytest.mark.parametrize("layout", APP_WRITERS | EXPORT_WRITERS)
def test_noise_study_scores_at_chance(tmp_path, layout):
    write_noise_study(tmp_path, layout)
    study, result = evaluate_best(tmp_path)
    assert result.metrics["auc"] == pytest.approx(0.5, abs=AUC_TOLERANCE)
    assert len(result.predictions) == PARTICIPANT_COUNT * DAY_COUNT
    # A sensor that was read as empty could not leak.
    row_counts = {name: len(tables.read(study.people[0])[0].times) for name, tables in study.sensors.items()}
    assert sum(count >= DAY_COUNT for count in row_counts.values()) >= EXPECTED_SENSOR_COUNTS.get(layout, 1)


def test_every_format_has_noise_study():
    for kind, writers in (("apps", APP_WRITERS), ("exports", EXPORT_WRITERS)):
        assert {config["format"] for _, config in writers.values()} == set(list_format_names(kind))


def test_aggregate_read_at_period_start_scores_above_chance(tmp_path):
    write_noise_study(tmp_path, "labfront", period="none")
    _, result = evaluate_best(tmp_path)
    assert result.metrics["auc"] > 0.9
