# Undersampling by removal of Tomek links, from imbalanced-learn.
_target_: imblearn.under_sampling.TomekLinks
