"""The stock implementation that benchmarks compare with: pandas for each response, and each library's default call."""

import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from stresspipe.sensors.streams import StateStream, Stream


def compute_response_features(streams: dict[str, Stream], windows: list[tuple[int, int]]) -> list[float]:
    """Compute one response's window statistics. Unlike the paper's code, resample only the span that is needed."""
    features = []
    earliest, latest = min(start for start, _ in windows), max(end for _, end in windows)
    for stream in streams.values():
        is_state, step = isinstance(stream, StateStream), getattr(stream, "step", 0)
        span = slice(*np.searchsorted(stream.times, [earliest - stream.max_gap, latest]))
        series = pd.Series(
            (stream.codes if is_state else stream.values)[span], pd.to_datetime(stream.times[span], unit="ms")
        )
        if is_state:
            series = series.resample("5s").last().ffill()
        elif step:
            series = series.resample(f"{step}ms").mean().interpolate(limit=stream.max_gap // step)
        for start, end in windows:
            values = (
                series[pd.Timestamp(start, unit="ms") : pd.Timestamp(end, unit="ms")].dropna() if start < end else []
            )
            if len(values) > 3 and is_state:
                fractions = values.value_counts(normalize=True)
                features += [stats.entropy(fractions), (values.diff() != 0).sum(), *fractions]
            elif len(values) > 3:
                features += compute_continuous_statistics(values.to_numpy())
    return features


def compute_continuous_statistics(x: np.ndarray) -> tuple[float, ...]:
    """Compute the eight window statistics of a continuous stream with NumPy and SciPy."""
    if len(x) < 4:
        return (np.nan,) * 8
    with warnings.catch_warnings(action="ignore"):
        std, differences = x.std(ddof=1), np.diff(x)
        entropy = stats.entropy(np.histogram(x, "doane")[0]) if std > 1e-9 else 0
        shape = stats.skew(x, bias=False), stats.kurtosis(x, bias=False)
        return (
            x.mean(),
            std,
            *shape,
            np.median(x),
            np.abs(differences).sum(),
            entropy,
            np.linalg.norm(differences) / std,
        )


def fit_stock_fold(
    X: np.ndarray,
    is_binary: np.ndarray,
    y: np.ndarray,
    train_indices: np.ndarray,
    test_indices: np.ndarray,
    model: Any = None,
) -> tuple[float, float]:
    """Fit scaling, liblinear, SMOTENC and XGBClassifier (or `model`) on one core. Return the AUC and the seconds."""
    from imblearn.over_sampling import SMOTENC
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import StandardScaler
    from xgboost import XGBClassifier

    start_time, X = time.perf_counter(), X.astype(float)
    X[:, ~is_binary] = StandardScaler().fit(X[train_indices][:, ~is_binary]).transform(X[:, ~is_binary])
    X = SimpleImputer(keep_empty_features=True).fit(X[train_indices]).transform(X)
    lasso = LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0).fit(X[train_indices], y[train_indices])
    is_selected = np.abs(lasso.coef_[0]) >= 0.005
    X, is_binary, fit_params = X[:, is_selected], is_binary[is_selected], {}
    if model is None:
        train_indices, validation_indices = train_test_split(
            train_indices, test_size=0.2, stratify=y[train_indices], random_state=0
        )
        model = XGBClassifier(early_stopping_rounds=10, n_jobs=1)
        fit_params = {"eval_set": [(X[validation_indices], y[validation_indices])], "verbose": False}
    smote = SMOTENC(list(np.flatnonzero(is_binary)), random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(
            *(
                smote.fit_resample(X[train_indices], y[train_indices])
                if is_binary.any()
                else (X[train_indices], y[train_indices])
            ),
            **fit_params,
        )
    has_margins = hasattr(model, "decision_function")
    score = model.decision_function(X[test_indices]) if has_margins else model.predict_proba(X[test_indices])[:, 1]
    return roc_auc_score(y[test_indices], score) if np.ptp(
        y[test_indices]
    ) else np.nan, time.perf_counter() - start_time
