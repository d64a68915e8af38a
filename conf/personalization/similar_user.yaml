# Similar-user models: one for each k-means cluster of participants.
_target_: stresspipe.models.personalization.SimilarUser
clusters: 3
by: auto
first_days: 3
