# Prior-corrected decision rule: each probability is divided by its class prior to the power `balance`.
_target_: stresspipe.models.calibration.DecisionRule
balance: auto
