# SMOTE for nominal and continuous features (SMOTE-NC), from imbalanced-learn.
_target_: imblearn.over_sampling.SMOTENC
categorical_features: auto
k_neighbors: 5
