# @package _global_
table:
  goal: "Unsupervised domain adaptation to new participants and studies"
  questions:
    - ask: Does z-scoring features against their earlier values improve performance?
      rows: [adaptation/own_past, adaptation/study_past]
    - ask: Does training for robustness across participants improve performance?
      rows: [adaptation/within_people, adaptation/worst_case]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: baseline1, adaptation/own_past, adaptation/study_past, adaptation/within_people, adaptation/worst_case
