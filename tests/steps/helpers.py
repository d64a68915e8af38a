"""Small feature tables, indexed by participant and time."""

import numpy as np
import pandas as pd


def make_table(columns, participant_ids):
    """Make a table of `columns`, in which each participant's rows have the times 0, 1, 2 and so on."""
    times = pd.Series(participant_ids).groupby(participant_ids).cumcount()
    return pd.DataFrame(columns, pd.MultiIndex.from_arrays([participant_ids, times], names=["participant", "time"]))


def make_classification_data():
    """Make 400 rows of 6 numeric and 2 binary features, and imbalanced labels that depend on `a`, `b` and `signal`."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_arrays([np.arange(400) // 50, np.arange(400)], names=["participant", "time"])
    X = pd.DataFrame(rng.normal(size=(400, 6)).astype(np.float32), index, list("abcdef"))
    X = X.assign(signal=rng.random(400) < 0.4, noise=rng.random(400) < 0.5)
    return X, (X.a - X.b + X.signal + rng.normal(size=400) > 1.5).to_numpy(int)
