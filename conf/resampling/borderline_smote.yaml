# Borderline-SMOTE oversampling, from imbalanced-learn.
_target_: imblearn.over_sampling.BorderlineSMOTE
k_neighbors: 5
