# SMOTE, then undersampling by edited nearest neighbours (ENN), from imbalanced-learn.
_target_: imblearn.combine.SMOTEENN
