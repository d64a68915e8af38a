"""Readable labels of metrics, baselines and models."""

# Column titles, in display order.
METRIC_TITLES = {
    "accuracy": "Accuracy",
    "f1_positive": "F1 (high)",
    "f1_macro": "Macro F1",
    "auc": "AUC",
    "auc_within": "AUC within",
    "brier": "Brier",
    "rps": "RPS",
    "precision": "Macro precision",
    "recall": "Macro recall",
    "skill": "Skill",
    "mae": "MAE",
    "rmse": "RMSE",
    "r_within": "r within",
}
# The names in a sentence, where they differ from the titles.
_METRIC_TERMS = {
    "accuracy": "accuracy",
    "f1_positive": "F1 of the high class",
    "f1_macro": "macro F1",
    "auc_within": "within-participant AUC",
    "brier": "Brier score",
    "rps": "ranked probability score",
    "precision": "macro precision",
    "recall": "macro recall",
    "skill": "skill score",
    "r_within": "within-participant correlation",
}
_BASELINE_LABELS = {
    "majority": "majority class",
    "training_mean": "training mean",
    "last_label": "previous label",
    "last_answer": "previous response",
    "persistence": "persistence",
    "own_mode": "participant's class frequencies",
    "person_mean": "expanding mean",
    "fading_mean": "EWMA",
    "shrunk_mean": "shrunken mean",
    "adjusted_mean": "adjusted mean",
    "timetable": "elapsed time",
}
# By class name, without the suffix of a regressor or classifier variant.
_MODEL_LABELS = {
    "Stack": "stacked ridge model",
    "Blend": "blended ridge model",
    "XGBoost": "XGBoost",
    "TunedXGBoost": "tuned XGBoost",
    "Logistic": "logistic regression",
    "Linear": "ridge regression",
    "NaiveBayes": "naive Bayes",
    "NearestNeighbours": "k-nearest neighbours",
    "MultilayerPerceptron": "multilayer perceptron",
    "SupportVectors": "support vector machine",
    "DecisionTree": "decision tree",
    "RandomForest": "random forest",
    "ChaosNeighbours": "delay-embedding nearest neighbours",
    "Lstm": "LSTM",
    "ChaosLstm": "delay-embedding LSTM",
    "DailyStack": "Gaussian process with ridge regression",
    "EwmaMixture": "EWMA mixture",
    "ConstantBaseline": "constant prediction",
    "LastLabelBaseline": _BASELINE_LABELS["last_label"],
    "LastResponseBaseline": _BASELINE_LABELS["last_answer"],
    "PersistenceBaseline": _BASELINE_LABELS["persistence"],
    "ParticipantModeBaseline": _BASELINE_LABELS["own_mode"],
    "ExpandingMeanBaseline": _BASELINE_LABELS["person_mean"],
    "EwmaBaseline": _BASELINE_LABELS["fading_mean"],
    "ShrunkMeanBaseline": _BASELINE_LABELS["shrunk_mean"],
    "ElapsedTimeBaseline": _BASELINE_LABELS["timetable"],
}


def format_metric_name(metric: str) -> str:
    """Return the name of the key `metric` for use in a sentence."""
    return _METRIC_TERMS.get(metric) or METRIC_TITLES[metric]


def format_baseline_name(name: str) -> str:
    """Return the label of the baseline whose key is `name`, for use in a sentence."""
    return _BASELINE_LABELS.get(name, name)


def format_model_name(class_name: str) -> str:
    """Return the label of the model whose class is `class_name`. Any other class keeps its name."""
    return _MODEL_LABELS.get(class_name.removesuffix("Regressor").removesuffix("Classifier"), class_name)


def capitalize_first(label: str) -> str:
    """Capitalize the first letter of `label` and, unlike `str.capitalize`, keep the case of the others."""
    return label[:1].upper() + label[1:]
