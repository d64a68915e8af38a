# No calibration: the model's raw scores.
_target_: stresspipe.models.calibration.NoCalibration
