# Fully personalised (idiographic) models: one for each participant.
_target_: stresspipe.models.personalization.FullyPersonal
