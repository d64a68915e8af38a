# @package _global_
# The previous label as the only feature.
features: {sensors: false, last_label: true}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.668, f1_positive: 0.424, f1_macro: 0.570, auc: 0.570, precision: 0.571, recall: 0.570}
    deepstress: {accuracy: 0.803, f1_positive: 0.422, f1_macro: 0.638, auc: 0.640, precision: 0.636, recall: 0.640}
