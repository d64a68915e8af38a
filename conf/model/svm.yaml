# Support vector machine (SVM). Above `max_exact_rows`, its kernel has a Nystroem approximation.
_target_: stresspipe.models.support_vectors.SupportVectors
C: 1
max_exact_rows: 25000
