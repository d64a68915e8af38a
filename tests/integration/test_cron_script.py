"""The manual's cron script sends each alert at most once, and reports every alert that may not have arrived."""

import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import stresspipe
from tests.integration.test_docs import read_code_blocks
from tests.support.decision_logs import append_decisions, make_decisions
from tests.support.study_files import write_files

SCRIPT, EXPORT_EXAMPLE = read_code_blocks("docs/interventions.md", "python")[:2]
STRESSED_IDS = ["007", "012", "345"]


@pytest.fixture(scope="module")
def trial_directory(tmp_path_factory):
    """A model and a study up to now, in a time zone where it is 15:00, and where `STRESSED_IDS` are due an alert."""
    directory, now, rng = tmp_path_factory.mktemp("trial"), pd.Timestamp.now("UTC"), np.random.default_rng(0)
    timezone = f"Etc/GMT{(now.hour - 15 + 12) % 24 - 12:+d}"
    responses = pd.concat(
        pd.DataFrame({"participant": participant, "time": pd.date_range(end=now.floor("h"), periods=60, freq="5h")})
        for participant in [*STRESSED_IDS, *"abcdefg"]
    )
    is_high = responses["participant"].isin(STRESSED_IDS) | (rng.random(len(responses)) < 0.15)
    diary = responses.assign(stress=np.where(is_high, 5, 1)).to_csv(index=False)
    write_files(directory / "my_study", {"diary.csv": diary, "study.yaml": f"files: diary.csv\ntimezone: {timezone}"})
    overrides = ("data=study", f"data.path={directory / 'my_study'}", "model=fading_mean", "jobs=1")
    paths = (f"paths.outputs={directory / 'outputs'}", f"paths.cache={directory / 'cache'}")
    stresspipe.run("action=fit", *overrides, *paths).folder.rename(directory / "model")
    return directory


@pytest.fixture
def run_script(trial_directory, tmp_path, monkeypatch, capsys):
    """A function that runs the script, and returns the ids that it passed to `send` and the lines that it printed."""
    shutil.copytree(trial_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")

    def run(errors_by_participant=None, code=SCRIPT):
        recipients, namespace = [], {}

        def send(participant, key):
            recipients.append(participant)
            if error := (errors_by_participant or {}).get(participant):
                raise error

        monkeypatch.setitem(sys.modules, "my_sender", SimpleNamespace(send=send))
        try:
            exec(code, namespace)
        except SystemExit:
            namespace["db"].close()
        return recipients, capsys.readouterr().out.splitlines()

    return run


def list_statuses(lines):
    return [(line.split()[1], line.split(": ", 1)[1]) for line in lines]


def test_each_alert_is_sent_once_and_the_trial_is_exported(run_script):
    recipients, lines = run_script()
    assert (recipients[:3], lines) == (STRESSED_IDS, [])
    assert run_script(code=SCRIPT + EXPORT_EXAMPLE) == ([], [])
    trial = pd.read_csv("trial.csv", dtype={"participant": str})
    assert list(trial.query("alert == 1")["participant"]) == recipients
    assert {"id", "outcome", "alert_probability", "available", "y_prob"} <= set(trial)


def test_failed_and_interrupted_deliveries_are_reported_once_and_not_retried(run_script):
    assert run_script({"007": OSError("no signal"), "012": SystemExit()}) == (["007", "012"], [])
    recipients, lines = run_script()
    assert set(recipients) & set(STRESSED_IDS) == {"345"}
    assert list_statuses(lines) == [("007", "failed: OSError('no signal')"), ("012", "unconfirmed")]
    assert run_script() == ([], [])


def test_stale_alert_is_reported_and_not_sent(run_script):
    time = (pd.Timestamp.now("UTC") - pd.Timedelta(minutes=16)).value // 10**6
    append_decisions("decisions.csv", make_decisions(["007"], time=time))
    recipients, lines = run_script()
    assert "007" not in recipients
    assert list_statuses(lines) == [("007", "expired")]
