"""The steps of the prediction pipeline, as in Zhang et al. (2024).

1. Preprocessing, `preprocessing`: exclusion criteria, the label threshold and daily aggregation.
2. Feature extraction, `features`: from sensor streams and earlier responses to a feature table.
3. Feature preparation, `preparation` and `alignment`: scaling and imputation.
4. Feature selection, `selection`: filter, wrapper and embedded methods.
5. Data splitting, `split`: cross-validation splitters.
6. Resampling, `resampling`: over- and undersampling of the training rows.
7. Model training, `stresspipe.models`: estimators, personalization and calibration.
8. Evaluation, `stresspipe.evaluation`: metrics, confidence intervals and comparisons.

`base` has the base classes and the table conversions that the steps share. `stresspipe.tasks` composes the steps into
detection and forecasting, and `stresspipe.runner` cross-validates a task.
"""
