# Baseline: the class frequencies in the participant's history, which favour their modal class.
_target_: stresspipe.models.baselines.ParticipantModeBaseline
