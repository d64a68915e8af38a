# Jackknife confidence intervals and paired t tests, with the participant as the unit.
resamples: 1000
confidence: 0.95
seeds: 1
