"""Agreement of the IBI, HRV and EDA features with the E4 and NeuroKit2, and cross-study transfer of best_wearable."""

import argparse
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import stresspipe
from stresspipe.data.study import Participant, Study
from stresspipe.sensors.ppg import InterBeatIntervals, PpgPeaks
from stresspipe.sensors.signal import Signal, SignalName
from stresspipe.sensors.streams import MINUTE, SECOND
from stresspipe.steps.features.physiology import Physiology

STUDIES = ("wesad", "stress_predict")
# The E4 uses a different fiducial point of each beat, which gives a constant lag within a recording.
LAGS_MS, MATCH_TOLERANCE_MS = range(-500, 500, 50), 150.0
WINDOW_MS, MIN_BEAT_COVERAGE = 3 * MINUTE, 0.85
NEUROKIT_NAMES = {"sdnn": "HRV_SDNN", "rmssd": "HRV_RMSSD", "low_frequency": "HRV_LF", "high_frequency": "HRV_HF"}


def read_signal(participant: Participant, name: SignalName) -> Signal:
    return participant.read_signal(name)[1]


def compare_ibis_with_e4(participant: Participant) -> dict[str, float]:
    ppg, e4_ibis = read_signal(participant, "pulse_wave"), read_signal(participant, "beats")
    intervals = PpgPeaks.from_signal(ppg).compute_intervals()
    detected = pd.DataFrame({"time": intervals.beat_times, "stresspipe": intervals.intervals_ms})

    def compute_errors(lag: int) -> pd.Series:
        shifted = pd.DataFrame({"time": e4_ibis.times + float(lag), "reference_value": e4_ibis.values})
        matched = pd.merge_asof(shifted, detected, on="time", direction="nearest", tolerance=MATCH_TOLERANCE_MS)
        return (matched["stresspipe"] - matched["reference_value"]).abs().dropna()

    errors_ms = max(map(compute_errors, LAGS_MS), key=len)
    return {
        "fraction of the E4's intervals kept": len(errors_ms) / len(e4_ibis.times),
        "median error, ms": errors_ms.median(),
        "fraction within 50 ms": (errors_ms < 50).mean(),
        "time covered": intervals.intervals_ms.sum() / np.ptp(ppg.times),
        "time covered by the E4": e4_ibis.values.sum() / np.ptp(ppg.times),
    }


def compare_features_with_references(participant: Participant) -> pd.DataFrame:
    """Compare the features in each window. HRV is compared only where valid beats cover `MIN_BEAT_COVERAGE` of it."""
    import neurokit2 as nk

    ppg, eda = read_signal(participant, "pulse_wave"), read_signal(participant, "conductance")
    intervals, e4_differences = (
        PpgPeaks.from_signal(ppg).compute_intervals(),
        InterBeatIntervals.from_device_intervals(read_signal(participant, "beats")).compute_successive_differences(),
    )
    eda_signals, scr = nk.eda_process(eda.values, sampling_rate=eda.rate_hz)
    neurokit_peaks = ppg.times[nk.ppg_findpeaks(nk.ppg_clean(ppg.values, ppg.rate_hz), ppg.rate_hz)["PPG_Peaks"]]
    ends = np.arange(ppg.times[0] + WINDOW_MS, ppg.times[-1], WINDOW_MS)
    features = {key.name: values for key, values in Physiology().extract(participant, ends).items()}
    rows = []
    for index, end in enumerate(ends):
        eda_mask, beat_mask = _mask_window(eda.times, end), _mask_window(intervals.available_at, end)
        amplitude_sum = np.nansum(np.asarray(scr["SCR_Amplitude"])[eda_mask[scr["SCR_Peaks"]]])
        references = {
            ("conductance#level", "NeuroKit2"): eda_signals["EDA_Tonic"][eda_mask].mean(),
            ("conductance#response_size", "NeuroKit2"): amplitude_sum / (WINDOW_MS / MINUTE) + 0.01,
        }
        if intervals.intervals_ms[beat_mask].sum() >= MIN_BEAT_COVERAGE * WINDOW_MS:
            rr_intervals = {
                "RRI": intervals.intervals_ms[beat_mask],
                "RRI_Time": intervals.beat_times[beat_mask] / SECOND,
            }
            hrv = nk.hrv_time(rr_intervals).join(nk.hrv_frequency(rr_intervals, normalize=False)).iloc[0]
            references |= {
                (f"pulse#{name}", "NeuroKit2 on stresspipe's beats"): hrv[neurokit_name]
                for name, neurokit_name in NEUROKIT_NAMES.items()
            }
            references["pulse#rmssd", "NeuroKit2 end to end"] = _compute_rms(
                np.diff(neurokit_peaks[_mask_window(neurokit_peaks, end)], 2)
            )
            references["pulse#rmssd", "the E4"] = _compute_rms(
                e4_differences.values[_mask_window(e4_differences.times, end)]
            )
        rows += [(*key, features[f"{key[0]}#last_180s"][index], np.log(value)) for key, value in references.items()]
    return pd.DataFrame(rows, columns=["feature", "reference", "stresspipe", "reference_value"]).dropna()


def _mask_window(times: np.ndarray, end: int) -> np.ndarray:
    return (times >= end - WINDOW_MS) & (times < end)


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2.0)))


def compute_transfer_auc(training_study: Study, test_study: Study) -> float:
    """Fit on `training_study`, and return the mean of the participants' AUCs in `test_study`."""
    with tempfile.TemporaryDirectory() as outputs:
        overrides = ("action=fit", "experiment=best_wearable", "split=group_kfold", f"paths.outputs={outputs}")
        scores = stresspipe.run(*overrides, study=training_study).predict(test_study)
    scores["high"] = test_study.reports["level"].to_numpy() > 1
    return float(np.mean([roc_auc_score(rows["high"], rows["y_prob"]) for _, rows in scores.groupby("participant")]))


def main(data_directory: Path) -> None:
    studies = {name: stresspipe.read_study(f"data={name}", f"data.path={data_directory / name}") for name in STUDIES}
    for name, study in studies.items():
        agreement = pd.DataFrame(map(compare_ibis_with_e4, study.get_participants(study.people)))
        print(f"{name}, medians over participants:\n{agreement.median().round(3).to_string()}\n")
    with warnings.catch_warnings(action="ignore"):
        windows = pd.concat(
            map(compare_features_with_references, studies["wesad"].get_participants(studies["wesad"].people))
        )
    for (feature, reference), rows in windows.groupby(["feature", "reference"]):
        correlation = rows["stresspipe"].corr(rows["reference_value"])
        print(f"{feature}: r = {correlation:.3f} with {reference}, over {len(rows)} windows")
    for source, target in (STUDIES, STUDIES[::-1]):
        print(f"Trained on {source}, {target} has AUC {compute_transfer_auc(studies[source], studies[target]):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("STRESSPIPE_DATA", "../shared/data"))
    main(parser.parse_args().data)
