# Gaussian naive Bayes classifier.
_target_: stresspipe.models.classical.NaiveBayes
