# Platt scaling, fitted on out-of-fold scores of the training data.
_target_: stresspipe.models.calibration.HeldOutCalibration
