"""The field's terms for config options and keys. Error messages suggest from them; none is accepted as an alias."""

# Each name is `group=option` or a dotted key. Its terms replace the option, or the last component of the key.
TERMS_BY_NAME = {
    "calibration=held_out": ("platt", "platt_scaling", "sigmoid", "out_of_fold"),
    "calibration=none": ("uncalibrated", "raw"),
    "data=demo": ("synthetic",),
    "data=diary": ("ema", "esm", "csv"),
    "data=studies": ("multi_study", "pooled"),
    "decision=balanced": ("prior_corrected",),
    "decision=likeliest": ("map", "argmax", "maximum_a_posteriori", "most_probable"),
    "embedding=estimated": ("auto", "cao", "mutual_information"),
    "evaluation=default": ("jackknife",),
    "experiment=best_without/filter": ("best_without/gp", "best_without/gaussian_process"),
    "experiment=fading_mean": ("ewma",),
    "features=daily": ("forecast_windows",),
    "features=sensors": ("sliding_window", "passive"),
    "model=daily_stack": ("daily_gp", "daily_gaussian_process"),
    "model=decision_tree": ("cart", "dt", "tree"),
    "model=fading_mean": ("ewma", "ema", "exponential_smoothing", "exponential_moving_average"),
    "model=knn": ("nearest_neighbors", "nearest_neighbours", "k_nearest_neighbors"),
    "model=last_answer": ("locf", "last_observation", "last_observation_carried_forward", "last_response"),
    "model=logistic": ("lr", "logit", "logistic_regression", "linear", "linear_regression", "ridge"),
    "model=majority": ("dummy", "most_frequent", "constant", "training_mean"),
    "model=mlp": ("multilayer_perceptron", "neural_network", "nn"),
    "model=naive_bayes": ("nb", "gnb", "gaussian_nb"),
    "model=own_mode": ("participant_mode", "modal_class"),
    "model=persistence": ("naive", "naive_forecast", "random_walk"),
    "model=person_mean": ("expanding_mean", "cumulative_mean", "participant_mean", "subject_mean"),
    "model=pool": ("mixture", "ewma_mixture"),
    "model=random_forest": ("rf",),
    "model=shrunk_mean": ("shrinkage", "empirical_bayes"),
    "model=stack": ("gp", "gpr", "gaussian_process"),
    "model=svm": ("svc", "svr", "support_vector_machine"),
    "model=xgboost": ("xgb", "gbm", "gbdt", "gradient_boosting", "boosted_trees"),
    "model=xgboost_tuned": ("optuna",),
    "personalization=generalised": ("population", "nomothetic", "global", "none"),
    "personalization=multi_task": ("mtl",),
    "personalization=personal": ("idiographic", "individual", "per_participant"),
    "personalization=similar_user": ("cluster", "clustered", "kmeans"),
    "personalization=worst_case": ("group_dro", "dro", "distributionally_robust"),
    "preparation=own_past": ("expanding_zscore", "within_participant"),
    "preparation=per_person": ("per_participant", "per_subject"),
    "preparation=standardise": ("zscore", "z_score", "standard_scaler"),
    "preparation=study_past": ("within_study",),
    "preprocessing=reports": ("responses", "ema"),
    "resampling=random_over": ("oversample", "oversampling", "ros"),
    "resampling=random_under": ("undersample", "undersampling", "rus"),
    "resampling=within_people": ("within_participant", "within_subject"),
    "selection=embedded": ("tree_importance", "feature_importance"),
    "selection=lasso": ("l1",),
    "selection=wrapper": ("rfe", "recursive_feature_elimination"),
    "split=group_kfold": ("participant_kfold", "subject_wise"),
    "split=kfold": ("record_wise", "shuffled"),
    "split=leave_one_study_out": ("cross_study", "lodo", "leave_one_dataset_out"),
    "split=loso": (
        "lopo",
        "logo",
        "leave_one_group_out",
        "leave_one_participant_out",
        "leave_one_person_out",
        "leave_one_subject_out",
    ),
    "split=partial_loso": ("partial_lopo", "hybrid"),
    "split=time_series_kfold": ("forward_chaining", "walk_forward", "rolling_origin", "temporal"),
    "table=sensors": ("ablation", "sensor_ablation"),
    "target=high": ("binary", "classification"),
    "target=level": ("regression", "continuous", "ordinal"),
    "task=detect": ("nowcast", "nowcasting"),
    "alerts.per_day": ("budget", "daily_budget"),
    "alerts.spend": ("budget_fraction",),
    "data.columns.participant": ("id", "pid", "subject", "user"),
    "data.columns.stress": ("response", "outcome", "label"),
    "data.daily.min_answered_days": ("min_observed_days",),
    "data.daily.min_answered_share": ("min_compliance", "min_observed_fraction"),
    "data.inclusion.min_reports": ("min_responses",),
    "data.path": ("directory", "dir", "root"),
    "data.synthetic.people": ("participants", "subjects", "n_participants"),
    "data.timezone": ("tz",),
    "data.unanswered": ("missing_values", "na_values"),
    "decision.balance": ("prior_exponent",),
    "embedding.delay": ("lag", "tau"),
    "evaluation.confidence": ("ci", "confidence_level"),
    "evaluation.resamples": ("jackknife_groups",),
    "evaluation.seeds": ("repeats", "n_repeats"),
    "features.answers": ("responses", "autoregressive", "lagged_responses", "ema"),
    "features.history_days": ("lookback", "lookback_days"),
    "features.missing_share": ("missing_fraction", "missing_rate"),
    "features.physiology": ("hrv", "eda"),
    "features.survey": ("demographics", "questionnaire"),
    "jobs": ("n_jobs", "workers", "cores"),
    "model.neighbours": ("k", "n_neighbors"),
    "model.trees": ("n_trees", "tree_count"),
    "model.validation_share": ("validation_fraction",),
    "personalization.clusters": ("k", "n_clusters"),
    "personalization.step": ("learning_rate",),
    "preparation.normalise": ("scaling", "scaler"),
    "preprocessing.expiry_minutes": ("max_latency_minutes", "timeout_minutes"),
    "preprocessing.first_reports": ("first_responses", "max_responses"),
    "preprocessing.min_reports": ("min_responses", "min_observations"),
    "preprocessing.threshold": ("cutoff", "cutpoint"),
    "questions.share": ("fraction", "prompt_rate"),
    "resampling.neighbours": ("k", "n_neighbors"),
    "seed": ("random_state",),
    "selection.keep": ("n_features", "n_features_to_select"),
    "split.folds": ("k", "n_splits"),
    "split.pick": ("sampling", "strategy"),
    "split.share": ("fraction", "train_fraction"),
    "validate.min_reports": ("min_responses",),
}


def translate_term(name: str) -> str:
    """Return the option or key that `name` is the field's term for, or else `name`. Case and hyphens are ignored.

    Examples
    --------
    >>> translate_term("model=EWMA"), translate_term("split.fraction")
    ('model=fading_mean', 'split.share')
    """
    prefix, term = split_name(name.casefold().replace("-", "_"))
    matches = (known for known, terms in TERMS_BY_NAME.items() if term in terms and split_name(known)[0] == prefix)
    return next(matches, name)


def split_name(name: str) -> tuple[str, str]:
    """Split `group=option` or a dotted key after its last separator, as in `("split.", "share")`."""
    index = max(name.rfind("="), name.rfind(".")) + 1
    return name[:index], name[index:]
