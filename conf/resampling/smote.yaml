# Synthetic minority oversampling technique (SMOTE), from imbalanced-learn.
_target_: imblearn.over_sampling.SMOTE
k_neighbors: 5
