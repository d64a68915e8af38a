"""Step 7: the models, and how they are trained.

- Estimators, each a classifier with a regressor variant, on the classes of `base`: `classical`, `trees`, `boosting`,
  `tuning`, `support_vectors`, `multilayer`, `blend` and `stack`.
- The stages of `stack`: `gaussian_process` gives a posterior mean, `residual` regresses its residuals, and
  `distribution` gives the predictive distribution.
- `forecasters` predict the next days. `baselines` are the naive models that every result is compared with.
- `training` fits any estimator, `personalization` selects whose rows it is fitted on, and `inner_splits` holds out
  training participants.
- `calibration` and `conformal` turn scores into probabilities, classes, prediction sets and intervals.
- `protocols` lists the optional methods that a user's model may implement.
"""
