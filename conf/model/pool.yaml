# Mixture of EWMA forecasters with different half-lives, in days.
_target_: stresspipe.models.forecasters.mixture.EwmaMixtureClassifier
half_lives: [0.1, 1.5, 4, 10, 1000]
coverage: 0.9
