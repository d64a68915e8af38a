# Generalised (population) model: one model for all participants.
_target_: stresspipe.models.personalization.Generalised
