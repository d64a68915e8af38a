"""Synthetic PPG, EDA and acceleration with known ground truth, and a small lab study in Empatica E4 files."""

import numpy as np
import pandas as pd

START = 1_700_000_000
RATES = {"BVP": 64, "EDA": 4, "TEMP": 4, "HR": 1, "ACC": 32}
BLOCK_SECONDS = 240


def generate_beat_times(get_ibi, seconds):
    """Generate beat times from `get_ibi`, which maps a time to the next inter-beat interval, all in seconds."""
    times = [1.0]
    while times[-1] < seconds - 2:
        times.append(times[-1] + get_ibi(times[-1]))
    return np.array(times)


def generate_ppg(beats, seconds, rate=64):
    """Generate a PPG signal with a systolic peak at each beat and a smaller diastolic peak after it."""
    time = np.arange(round(seconds * rate)) / rate
    last_indices = np.searchsorted(beats, time + 0.2) - 1
    wave = 0
    for elapsed in (time - beats[np.maximum(last_indices - lag, 0)] + 9 * (last_indices < lag) for lag in (0, 1)):
        wave = wave + np.exp(-((elapsed / 0.08) ** 2)) + 0.3 * np.exp(-(((elapsed - 0.25) / 0.1) ** 2))
    return wave


def generate_eda(onsets, sizes, seconds, level=2.0):
    """Generate EDA at 4 Hz. Each skin conductance response rises by its size in two seconds, and then decays."""
    elapsed = np.arange(round(seconds * 4))[:, None] / 4 - np.asarray(onsets)
    shapes = np.where(elapsed < 2, np.sin(np.pi / 4 * elapsed.clip(0, 2)) ** 2, np.exp(-(elapsed.clip(2) - 2) / 5))
    return level + shapes @ np.asarray(sizes, dtype=float)


def write_lab_study(directory, participant_count=5, seed=0):
    """Write a lab study in which each participant has two stress blocks among five, in random order."""
    rng, spans, seconds = np.random.default_rng(seed), [], 5 * BLOCK_SECONDS
    for index in range(participant_count):
        block_labels = np.append(0, rng.permutation([0, 0, 1, 1]))
        is_stressed = np.repeat(block_labels, BLOCK_SECONDS)
        resting_ibi = rng.uniform(0.7, 1)
        beats = generate_beat_times(
            lambda time, resting_ibi=resting_ibi, is_stressed=is_stressed: (
                resting_ibi - 0.1 * is_stressed[int(time)] + rng.normal(0, 0.02)
            ),
            seconds,
        )
        onsets = np.flatnonzero(rng.random(seconds) < 0.02 + 0.06 * is_stressed)
        signals = {
            "BVP": 50 * generate_ppg(beats, seconds) + rng.normal(0, 1, 64 * seconds),
            "EDA": generate_eda(onsets, rng.uniform(0.05, 0.3, len(onsets)), seconds, rng.uniform(0.5, 5)),
            "TEMP": 33 + np.cumsum(rng.normal(0, 0.005, 4 * seconds)),
            "HR": 60 / (resting_ibi - 0.1 * is_stressed) + rng.normal(0, 6, seconds),
            "ACC": rng.normal((0, 0, 64), 2, (32 * seconds, 3)),
        }
        (directory / f"p{index}").mkdir(parents=True)
        for name, values in signals.items():
            rows = pd.DataFrame(values).round(3).to_csv(index=False, header=False)
            (directory / f"p{index}" / f"{name}.csv").write_text(f"{START}\n{RATES[name]}\n{rows}")
        edges = START + BLOCK_SECONDS * np.arange(6)
        spans += [(f"p{index}", *span) for span in zip(edges[:-1], edges[1:], block_labels, strict=True)]
    pd.DataFrame(spans, columns=["participant", "start", "end", "stress"]).to_csv(directory / "spans.csv", index=False)
    (directory / "study.yaml").write_text(
        "timezone: UTC\nfiles: spans.csv\ncolumns: {start: start, end: end}\nscale: [0, 1]\n"
        "exports: {wrist: {format: empatica_e4, files: '{participant}'}}"
    )
    return directory
