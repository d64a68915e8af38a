# Multi-task learning: a shared model, plus boosted trees for each cluster of participants.
_target_: stresspipe.models.personalization.MultiTask
clusters: 3
by: auto
first_days: 3
